"""The methods in examples/, which use the public API alone."""

import json
from pathlib import Path

import numpy as np
import pyro
import pytest
import torch
from click.testing import CliRunner
from pyro.infer import TraceMeanField_ELBO

import pyro_dg
from pyro_dg.cli import main
from tests import toys

EXAMPLES = Path(__file__).parents[2] / "examples"
VREX = f"{EXAMPLES / 'vrex.py'}:VREx"
OFFSET = f"{EXAMPLES / 'domain_offset.py'}:DomainOffset"
FISH = f"{EXAMPLES / 'fish.py'}:Fish"
LATENT_DOMAIN = f"{EXAMPLES / 'latent_domain.py'}:LatentDomain"
LAST_LAYER = f"{EXAMPLES / 'last_layer.py'}:LastLayer"


def offset_arrays(sizes=(60, 40, 20, 50)):
    """The offsets are larger than the gap between the classes."""
    rng = np.random.default_rng(0)
    d = np.repeat(np.arange(len(sizes)), sizes)
    y = np.arange(len(d)) % 2
    x = rng.normal(size=(len(d), 2)) * 0.3 + np.outer(2 * y + np.array([-3, 0, 3, 6])[d], [1, 0.1])
    return x.astype(np.float32), y, np.array(list("abdc"))[d]


@pytest.mark.parametrize(
    ("method", "site"),
    [(VREX, "variance"), (OFFSET, "u"), (FISH, "y"), (LATENT_DOMAIN, "k"), (LAST_LAYER, "w")],
)
def test_an_example_goes_through_every_command(method, site, tmp_path):
    def command(*arguments):
        result = CliRunner().invoke(main, list(map(str, arguments)))
        assert result.exit_code == 0, result.output
        return result.stdout

    x, y, domains = offset_arrays()
    np.savez(tmp_path / "data.npz", x=x, y=y, domain=domains)
    data, run = ["--data", tmp_path / "data.npz", "--test-domain", "c"], tmp_path / "run"
    traced = {
        row["site"]: row["value"] for row in json.loads(command("trace", method, *data, "--json"))
    }
    assert traced[site] > 0
    assert ("are adapted" in command("train", method, *data, "--epochs", 3, "--out", run)) == (
        site == "u"
    )
    inspected = command("inspect", run, "--trust-code", "--json")
    assert (
        f'"{site}"' in inspected and "zero_term" not in inspected and "single_row" not in inspected
    )
    np.savez(tmp_path / "new.npz", x=x[domains == "c"])
    command("adapt", run, tmp_path / "new.npz", "--out", tmp_path / "adapted", "--trust-code")
    table = command(
        "predict", tmp_path / "adapted", tmp_path / "new.npz", "--samples", 3, "--trust-code"
    )
    assert "uncertainty" in table.splitlines()[0].split(",")
    if method in (OFFSET, LATENT_DOMAIN, LAST_LAYER):  # whose latents are of unusual kinds
        command("report", run, "--trust-code")
        assert f">{site}<" in (run / "report.html").read_text()


def test_vrexs_weight_evens_out_the_domains_risks(tmp_path):
    assert len((EXAMPLES / "vrex.py").read_text().splitlines()) <= 30

    x, y, domains = toys.toy_arrays("vectors")
    x[:, 0] *= domains == "a"  # which leaves b little to learn from
    data = pyro_dg.from_arrays(x, y, domains)

    def last_variance(gamma):
        run = toys.train(
            tmp_path / str(gamma), VREX, data=data, gamma=gamma, epochs=10, learning_rate=0.03
        )
        trace = pyro_dg.inspect(run).trace
        return trace["value"][trace["site"] == "variance"][-6:].mean()

    assert last_variance(100) < last_variance(0) / 2


@pytest.fixture(scope="module")
def offset_run(tmp_path_factory):
    data = pyro_dg.from_arrays(*offset_arrays())
    return toys.train(
        tmp_path_factory.mktemp("offset"), OFFSET, data=data, epochs=15, val_fraction=0
    )


def test_a_domains_latent_depends_on_neither_batch_size_nor_order(offset_run):
    x, y, domains = offset_arrays((300, 40, 20, 50))
    whole = offset_run.predict(pyro_dg.from_arrays(x, domains=domains))
    assert np.mean(whole.labels == y.astype(str)) > 0.95
    order = np.random.default_rng(0).permutation(len(x))
    shuffled = offset_run.predict(
        pyro_dg.from_arrays(x[order], domains=domains[order]), batch_size=1
    )
    assert shuffled.probabilities == pytest.approx(whole.probabilities[order], abs=1e-4)
    alone = offset_run.predict(x[domains == "a"], batch_size=7)
    assert alone.probabilities == pytest.approx(whole.probabilities[domains == "a"], abs=1e-4)
    u = pyro_dg.inspect(offset_run).latents(pyro_dg.from_arrays(x[order], domains=domains[order]))[
        "u"
    ]
    assert u.shape == (len(x), 2)
    assert [len(np.unique(u[domains[order] == name], axis=0)) for name in "abcd"] == [1] * 4


def log_evidence(model, x):
    """Of one domain. With equal class means x is Normal, and u links the rows of each column."""
    covariances = [torch.eye(len(x)) * scale**2 + 1 for scale in model.log_scale.exp()]
    normal = torch.distributions.MultivariateNormal(torch.zeros(len(x)), torch.stack(covariances))
    return normal.log_prob(x.T).sum().item()


@pytest.mark.parametrize("batch_size", [2, 12, 120])
def test_the_bound_with_a_domains_latent_stays_under_the_evidence(batch_size):
    data = pyro_dg.from_arrays(*offset_arrays())
    experiment = toys.prepare(OFFSET, data=data, batch_size=batch_size, val_fraction=0)
    train, model = experiment.splits.train, experiment.model
    with torch.no_grad():
        model.log_scale.copy_(torch.tensor([0.4, 0.7]).log())
        experiment.guide.log_precision.copy_(-2 * model.log_scale)  # the exact posterior
        x = experiment.feed(train).batch(np.arange(len(train))[None]).x[0]
        evidence = sum(log_evidence(model, x[train.d == d]) for d in range(3)) / len(train)

    programs, bounds, kl_counts = experiment.weighted(), [], np.zeros(3)
    epochs = max(2, batch_size // 3)
    torch.manual_seed(0)
    with torch.no_grad(), pyro.get_param_store().scope():
        for batch in (batch for epoch in range(epochs) for batch in experiment.batches(epoch)):
            bounds.append(-TraceMeanField_ELBO().loss(*programs, batch) + np.log(2))  # without y
            scale = pyro.poutine.trace(programs[1]).get_trace(batch).nodes["u"]["scale"]
            np.add.at(kl_counts, batch.d[:, 0], scale[:, 0].numpy() * batch.size / epochs)
    assert kl_counts == pytest.approx(1, abs=0.2)
    assert np.mean(bounds) < evidence + 2 * np.std(bounds) / len(bounds) ** 0.5
    assert np.mean(bounds) > evidence - 0.1 - 4 / batch_size  # a few examples say little of u

    whole = pyro_dg.inspect(experiment).elbo("train", samples=2).mean()
    assert whole == pytest.approx(evidence, abs=1e-3)


def test_a_large_domains_latent_is_not_called_collapsed_and_its_figures_are_marked(tmp_path):
    data = pyro_dg.from_arrays(*offset_arrays((1000, 1000, 1000, 20)))
    run = toys.train(tmp_path, OFFSET, data=data, batch_size=512)
    summary = pyro_dg.inspect(run, data).summary(samples=1)
    assert summary["terms"]["u"]["raw"] < 0.05
    assert "collapsed_latent" not in [found["kind"] for found in summary["diagnoses"]]
    assert "adapted" in summary["notes"][0]
    assert run.metrics["domain_sites"] == ["u"]
