"""Adaptation as users meet it, on vectors whose domains differ by a shift."""

import json
import re
import shutil

import numpy as np
import pyro
import pytest
import torch
from click.testing import CliRunner

import pyro_dg
from pyro_dg import InputError
from pyro_dg.cli import main
from tests import toys

CLASSES = np.array(["ant", "bee", "cow"])
CENTRES = 3.0 * np.eye(3, 8)
NEW = np.array([1.7, -1.2, 0, 0.5, 0, 0, 0, 0])


def domain(shift, count=150, seed=0):
    y = np.arange(count) % 3
    noise = np.random.default_rng(seed).normal(0, 0.7, size=(count, 8))
    return (CENTRES[y] + shift + noise).astype(np.float32), CLASSES[y]


def all_domains():
    shifts = [*np.random.default_rng(1).normal(0, 0.6, size=(3, 8)), NEW]
    x, y = zip(*(domain(shift, seed=seed) for seed, shift in enumerate(shifts)), strict=True)
    return np.concatenate(x), np.concatenate(y), np.repeat(list("abcd"), 150)


def accuracy(run, x, y, **options):
    return np.mean(run.predict(x, **options).labels == y)


def content(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def cli(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("adapting") / "run"
    data = pyro_dg.from_arrays(*all_domains())
    return pyro_dg.train("erm", data, out=out, test_domains="d", epochs=15, hidden_dim=32)


@pytest.fixture(scope="module")
def adapted(run):
    return run.adapt(domain(NEW, seed=10)[0], run.path.with_name("adapted"))


def test_an_adapted_run_predicts_later_inputs_better_and_one_at_a_time(run, adapted):
    x, y = domain(NEW, seed=11)
    reopened = pyro_dg.load(adapted.path)
    assert accuracy(reopened, x, y) > max(0.92, accuracy(run, x, y) + 0.05)
    alone = np.concatenate([reopened.predict(row).probabilities for row in x[:5]])
    np.testing.assert_allclose(alone, adapted.predict(x).probabilities[:5], atol=1e-5)
    np.testing.assert_allclose(reopened.predictor(torch.tensor(x[:5])).detach(), alone, atol=1e-5)


def test_the_original_is_untouched(run, tmp_path):
    x, _ = domain(NEW)
    files, before = content(run.path), run.predict(x).probabilities
    run.adapt(x, tmp_path / "new")
    assert content(run.path) == files and run.adaptation is None
    np.testing.assert_array_equal(run.predict(x).probabilities, before)


def test_it_says_what_it_found(run, adapted):
    x, _ = domain(NEW, seed=10)
    found = adapted.adaptation
    (part,) = found["parts"]
    assert (
        found["changed"] == np.sum(run.predict(x, adapt=True).labels != run.predict(x).labels) > 5
    )
    assert part["distance"] == pytest.approx(run.check(x)[0].distance)
    assert all(s["interval"][0] < 1 / 3 < s["interval"][1] for s in part["shares"].values())
    doubtful = adapted.predict(x[list(map(int, found["worth_labelling"]))]).probabilities
    assert doubtful.max(1).mean() < adapted.predict(x).probabilities.max(1).mean()


def test_order_batch_size_and_repeats_change_nothing(run, adapted, tmp_path):
    x, _ = domain(NEW, seed=10)
    expected = adapted.predict(x).probabilities
    others = [
        run.adapt(x[::-1], tmp_path / "reversed", batch_size=7),
        adapted.adapt(x[:60], tmp_path / "again"),
        run.adapt(x[:70], tmp_path / "first").adapt(x[50:], tmp_path / "second"),
    ]
    for other in others:
        assert other.adaptation["inputs"] == len(x)
        np.testing.assert_allclose(other.predict(x).probabilities, expected, atol=1e-4)
    at_once, reversed_ = (run.predict(own, adapt=True).probabilities for own in (x, x[::-1]))
    np.testing.assert_allclose(at_once, reversed_[::-1], atol=1e-4)
    assert np.mean(at_once.argmax(1) == expected.argmax(1)) > 0.97


def test_adapting_again_follows_a_drift(run, adapted, tmp_path):
    x, y = domain(np.roll(NEW, 1), seed=12)
    again = adapted.adapt(x, tmp_path / "new")
    assert accuracy(again, x, y) > max(0.92, accuracy(adapted, x, y) + 0.03)
    grown = adapted.adapt(np.concatenate([domain(NEW, seed=10)[0], x]), tmp_path / "grown")
    np.testing.assert_allclose(
        grown.predict(x).probabilities, again.predict(x).probabilities, 0, 1e-4
    )


def test_each_named_domain_is_adapted_apart(run, tmp_path):
    (first, y), (second, _) = domain(NEW), domain(np.roll(NEW, 1), seed=1)
    x, names = np.concatenate([first, second]), np.repeat(["p", "q"], 150)
    inputs = pyro_dg.from_arrays(x, [None] * 300, names)
    together = run.predict(inputs, adapt=True).probabilities
    np.testing.assert_allclose(
        together[:150], run.predict(first, adapt=True).probabilities, 0, 1e-4
    )
    both = run.adapt(inputs, tmp_path / "both")
    assert [part["domain"] for part in both.adaptation["parts"]] == ["p", "q"]
    assert accuracy(both, x, np.tile(y, 2)) > accuracy(run, x, np.tile(y, 2))


def test_labels_are_matched_by_name_and_settle_what_inputs_cannot(run, tmp_path):
    x, y = domain(CENTRES[0] - CENTRES[2])  # every cow now looks like an ant
    x, y = x[y == "cow"], y[y == "cow"]
    assert accuracy(run, x, y, adapt=True) < 0.2
    labels = ["COW"] * 8 + [None] * (len(x) - 8)
    taught = run.adapt(pyro_dg.from_arrays(x, labels), tmp_path / "taught")
    assert taught.adaptation["labelled"] == 8 and accuracy(taught, x[8:], y[8:]) > 0.6
    assert taught.adapt(x, tmp_path / "again").adaptation["labelled"] == 8


def test_an_adapted_run_shows_no_figure_of_the_plain_one_as_its_own(run, adapted, tmp_path):
    twice = adapted.adapt(domain(NEW)[0], tmp_path / "twice")
    assert twice.metrics["test"] is twice.metrics["val"] is twice.evaluate()["test"] is None
    assert twice.metrics["before_adapting"]["val"] == run.metrics["val"]


def test_a_researcher_gets_the_same_model_and_may_give_a_guide(run, adapted, tmp_path, monkeypatch):
    x, y = domain(NEW, seed=10)
    model, batch = run.new_domain(x)
    found = pyro_dg.AmortizedGuide(model).infer(batch)
    np.testing.assert_allclose(found.p[0], run.predict(x, adapt=True).probabilities, atol=1e-4)
    monkeypatch.setattr("pyro_dg.newdomain.adaptation.own_guides.STEPS", 20)
    own = adapted.adapt(x, tmp_path / "own", guide=pyro_dg.NewDomainGuide)
    assert accuracy(pyro_dg.load(own.path), x, y) > max(0.92, accuracy(run, x, y) + 0.05)


@pytest.mark.parametrize("use", ["adapt", "check"])
def test_a_wholly_missing_feature_is_named_with_its_harm_and_cure(run, use, tmp_path, caplog):
    x, _ = domain(NEW)
    x[:, 0] = np.nan
    run.adapt(x, tmp_path / "new") if use == "adapt" else run.check(x)
    assert re.search("'column 1' is wholly missing.*make that worse.*Supply it", caplog.text)


def test_equal_rows_of_one_call_are_separate_cases(run, tmp_path):
    counts = [80, 15, 5]
    x, y = np.repeat(CENTRES, counts, 0).astype(np.float32), np.repeat(CLASSES, counts)
    (part,) = run.adapt(pyro_dg.from_arrays(x, y), tmp_path / "new").adaptation["parts"]
    assert part["inputs"] == 100 and part["shares"]["ant"]["share"] == pytest.approx(0.8, abs=0.01)


def test_a_few_labels_of_one_class_do_not_rule_out_the_others(run, tmp_path):
    x, y = domain(0, seed=13)
    taught = run.adapt(pyro_dg.from_arrays(x[:15:3], y[:15:3]), tmp_path / "new")
    assert accuracy(taught, x, y) > accuracy(run, x, y) - 0.03


def test_known_class_shares_are_not_estimated(run, tmp_path):
    known = run.adapt(domain(NEW)[0], tmp_path / "new", class_prior={"ant": 0.6, "bee": 0.2})
    assert known.adaptation["parts"][0]["shares"]["ant"]["share"] == pytest.approx(0.6, abs=1e-3)
    assert known.predict(domain(NEW)[0]).class_prior["ant"] == pytest.approx(0.6)


def test_evaluate_keeps_the_plain_figures_and_never_shows_the_labels(run, monkeypatch):
    monkeypatch.setattr("pyro_dg.outcomes.classes.metrics.BOOTSTRAP_DRAWS", 0)
    results = run.evaluate(adapt=True)
    assert results["test"] == run.evaluate()["test"]
    assert results["adapted"]["majority_share"] == pytest.approx(1 / 3)
    assert results["adapted"]["accuracy"] > results["test"]["accuracy"] + 0.05
    scored = []
    monkeypatch.setattr(
        "pyro_dg.newdomain.adapt.evaluate",
        lambda _, rows, *__: scored.append(rows) or {"by_domain": {}},
    )
    x, y = domain(NEW, seed=3)
    for labels in (y, np.random.default_rng(0).permutation(y)):
        run.evaluate(pyro_dg.from_arrays(x, labels), adapt=True)
    np.testing.assert_array_equal(scored[0].p, scored[1].p)
    assert (
        np.mean(scored[0].is_right) == results["adapted"]["accuracy"] > np.mean(scored[1].is_right)
    )


def test_a_run_without_a_prior_needs_its_data(run, adapted, tmp_path):
    shutil.copytree(run.path, tmp_path / "old", ignore=shutil.ignore_patterns("domain_prior*"))
    old, x = pyro_dg.load(tmp_path / "old"), domain(NEW, seed=10)[0]
    with pytest.raises(InputError, match=r"training data is not at hand.*data="):
        old.adapt(x, tmp_path / "new")
    assert not (tmp_path / "new").exists()
    again = old.adapt(x, tmp_path / "new", data=pyro_dg.from_arrays(*all_domains()))
    np.testing.assert_allclose(
        again.predict(x).probabilities, adapted.predict(x).probabilities, 0, 1e-5
    )


class WithoutEmbedding(pyro_dg.Model):
    """Its one linear layer makes the weights, and sees no input."""

    def __init__(self, problem, settings):
        super().__init__(problem, settings)
        self.weights = torch.nn.Linear(1, 12)

    def forward(self, batch):
        pyro.module("model", self)
        with batch.domain_plate(), batch.example_plate():
            logits = self.logits(batch, {})
            pyro_dg.observe_known("y", pyro.distributions.Categorical(logits=logits), batch.y)

    def logits(self, batch, latents):
        return batch.x_aug @ self.weights(batch.x.new_ones(1)).view(6, 2)


def test_a_model_without_an_embedding_still_trains_and_predicts(tmp_path, caplog):
    class Method(pyro_dg.Method):
        model = WithoutEmbedding

    run = toys.train(tmp_path, Method, "vectors", integrate_domain=0.5)
    assert "without integrate_domain" in caplog.text and "neither adapted" in caplog.text
    assert len(run.predict(toys.toy_arrays("vectors")[0])) == 72


def test_a_bug_while_the_prior_is_fitted_is_not_hidden(tmp_path, monkeypatch):
    monkeypatch.setattr("pyro_dg.newdomain.adaptation.source_model.fit_prior_in_views", None)
    with pytest.raises(TypeError):
        toys.train(tmp_path, "erm", "vectors")


@pytest.mark.parametrize(("method", "kind"), [("hduva", "images"), ("vbcls", "vectors")])
def test_other_methods_and_kinds(method, kind, tmp_path):
    run, x = toys.train(tmp_path / "run", method, kind), toys.toy_arrays(kind, seed=1)[0]
    adapted = pyro_dg.load(run.adapt(x, tmp_path / "new").path)
    p = adapted.predict(x, labels_only=True).probabilities
    assert np.mean(p.argmax(1) == run.predict(x, adapt=True).probabilities.argmax(1)) > 0.9
    assert np.abs(p - run.predict(x).probabilities).max() > 1e-3


def test_the_commands(run, tmp_path):
    np.savez(tmp_path / "new.npz", x=domain(NEW)[0])
    result = cli("adapt", run.path, tmp_path / "new.npz", "--out", tmp_path / "new")
    assert "Adapted to 150 inputs" in result.stdout and "90% interval" in result.stdout
    at_once = cli("predict", run.path, tmp_path / "new.npz", "--adapt").stdout
    in_two_steps = cli("predict", tmp_path / "new", tmp_path / "new.npz").stdout
    labels = [[row.split(",")[1] for row in text.splitlines()] for text in (at_once, in_two_steps)]
    assert np.mean(np.equal(*labels)) > 0.97 and len(labels[0]) == 151
    assert "adapted to its unlabelled inputs" in cli("evaluate", run.path, "--adapt").stdout
    sites = json.loads(cli("trace", tmp_path / "new", "--json").stdout)
    assert [site["site"] for site in sites] == ["b", "c", "pi", "y", "e"]
    assert "The new domain's terms" in cli("inspect", tmp_path / "new").stdout
    taken = cli("adapt", run.path, tmp_path / "new.npz", "--out", run.path)
    assert taken.exit_code == 2 and "already holds a run" in taken.stderr
    assert "resume" not in taken.stderr


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": np.zeros((0, 8))}, "a row for each example"),
        ({"x": np.ones((5, 3))}, "8 features"),
        ({"x": np.eye(2, 8), "y": np.array(["ant", "yak"])}, "does not know these classes: yak"),
    ],
)
def test_bad_inputs_write_nothing(run, tmp_path, arrays, message):
    np.savez(tmp_path / "bad.npz", **arrays)
    result = cli("adapt", run.path, tmp_path / "bad.npz", "--out", tmp_path / "new")
    assert result.exit_code == 2 and re.search(message, result.stderr), result.stderr
    assert not (tmp_path / "new").exists()


def test_an_adapted_run_exports(adapted, tmp_path):
    x = domain(NEW, seed=14)[0]
    exported = torch.export.load(adapted.export(tmp_path / "model.pt2")).module()
    expected = adapted.predict(x).probabilities
    np.testing.assert_allclose(exported(torch.tensor(x)).detach(), expected, atol=1e-4)


class OwnNetwork(pyro_dg.Model):
    def __init__(self, problem, settings):
        super().__init__(problem, settings)
        layers = [torch.nn.Linear(6, 5), torch.nn.Tanh(), torch.nn.Linear(5, 2)]
        self.layers = torch.nn.Sequential(*layers)

    def forward(self, batch):
        pyro.module("model", self)
        with batch.domain_plate(), batch.example_plate():
            classes = pyro.distributions.Categorical(logits=self.logits(batch, {}))
            pyro_dg.observe_known("y", classes, batch.y)

    def logits(self, batch, latents):
        return self.layers(batch.x_aug)


class Own(pyro_dg.ERM):
    model = OwnNetwork


def test_a_network_of_ones_own_is_embedded_before_its_last_layer(tmp_path):
    run = toys.train(tmp_path / "run", Own, "vectors")
    adapted = run.adapt(toys.toy_arrays("vectors", seed=1)[0], tmp_path / "new")
    assert adapted.predictor.adapted.embedder.blocks.sum(0).tolist() == [5, 6]
