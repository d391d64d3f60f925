"""`compare` on toys whose posteriors are known."""

import json

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
from click.testing import CliRunner

import pyro_dg
from benchmarks import posteriors
from benchmarks.posteriors import COST_OF_A_DIAGONAL, log_evidence, toy_run
from examples.last_layer import LastLayer
from examples.latent_domain import LatentDomain, LatentDomainModel
from pyro_dg.cli import main
from pyro_dg.comparing import comparison
from pyro_dg.comparing.tables import conclusions, tables
from pyro_dg.comparing.training import fit_guide, new_guide
from pyro_dg.inspection.judging.units import unit_kls
from pyro_dg.runs.settings import TrainingSettings
from tests import toys

BRIEF = {"seeds": 2, "steps": 1, "samples": 50, "examples": 8}


@pytest.fixture(scope="module")
def correlated(tmp_path_factory):
    return toy_run(posteriors.Correlated, tmp_path_factory.mktemp("correlated"), 300)


@pytest.fixture(scope="module")
def result(correlated):
    run, data = correlated
    rivals = [posteriors.LowRank, posteriors.twin(1)]
    return pyro_dg.compare(run, rivals, data, steps=70, learning_rate=0.25, samples=50)


def test_a_correlated_posterior_is_won_by_the_guide_that_can_hold_it(correlated, result):
    diagonal, low_rank, _ = result["guides"]
    evidence = log_evidence(*correlated)
    assert (diagonal["name"], low_rank["verdict"]) == ("Diagonal", "ahead")
    assert diagonal["elbo"] < evidence - COST_OF_A_DIAGONAL + 0.05
    assert evidence - COST_OF_A_DIAGONAL / 2 < low_rank["elbo"] < evidence
    assert diagonal["elbo"] < diagonal["importance_weighted_bound"] < evidence
    assert low_rank["k_hat"] < diagonal["k_hat"]


def test_another_seed_of_a_guide_ties_with_it(result):
    twin = result["guides"][2]
    assert twin["elbo_by_seed"] != result["guides"][0]["elbo_by_seed"]
    assert twin["verdict"] == "tie"


def test_the_tables_and_sentences_name_the_winner(result):
    _, differences, *_ = tables(result)
    assert [(row[0], row[-1]) for row in differences.rows] == [
        ("LowRank", "ahead"),
        ("Twin", "tie"),
    ]
    assert next(conclusions(result)) == "Ahead of Diagonal, the highest first: LowRank."
    without = result | {"guides": result["guides"][::2]}
    assert next(conclusions(without)).startswith("No guide is ahead of Diagonal")


def test_a_mixture_covers_both_modes_and_the_model_stays_as_it_was(tmp_path):
    run, data = toy_run(posteriors.Bimodal, tmp_path, 300)
    experiment = pyro_dg.prepare(posteriors.Bimodal, data, guide=posteriors.Mixture)
    probe = new_guide(experiment, run.predictor, experiment.choices, seed=1)
    fit_guide(probe, experiment.splits.train, TrainingSettings(learning_rate=0.1), 130, "")
    elbo = probe.tighter_bound(experiment.splits.val, 1).mean()
    assert elbo > log_evidence(run, data) - 0.5  # one mode alone costs nearly log 2
    for ours, theirs in zip(probe.model.parameters(), run.model.parameters(), strict=True):
        assert ours.equal(theirs)


def test_the_command_pairs_a_guide_with_itself_exactly(tmp_path):
    x, y, domains = toys.toy_arrays("vectors")
    np.savez(table := tmp_path / "toy.npz", x=x, y=y, domain=domains)
    run = toys.train(tmp_path / "run", "vbcls", data=table, epochs=1, val_fraction=0)
    options = [f"--{name}={value}" for name, value in BRIEF.items()]
    words = ["compare", str(run.path), "--guide", "label-prior", "--json", *options]
    answer = json.loads(CliRunner().invoke(main, words, catch_exceptions=False).stdout)
    own, again = answer["guides"]
    assert (own["name"], again["name"]) == ("LabelPriorGuide", "LabelPriorGuide (2)")
    assert {"elbo", "k_hat", "amortization_gap", "gradient_snr", "kl", "seconds"} <= own.keys()
    assert again["minus_first"]["elbo"] == {"difference": 0, "interval": [0, 0]}
    assert answer["split"] == "train"


class Clustered(LatentDomainModel):
    """The latent domain also moves the prior of z."""

    def forward(self, batch):
        pyro.module("model", self)
        with batch.domain_plate(), batch.example_plate():
            shares = dist.Categorical(logits=self.shares)
            k = pyro.sample("k", shares, infer={"enumerate": "parallel"})
            z = pyro.sample("z", dist.Normal(self.styles(k), 1.0).to_event(1))
            pyro.sample("x", self.likelihood(z, self.styles(k)), obs=batch.x)
            pyro_dg.observe_known("y", self.classifier(z), batch.y)


class LatentClusters(LatentDomain):
    model = Clustered


def test_a_summed_out_latent_has_a_kl_and_its_share_in_the_others(tmp_path):
    data = toys.toy("vectors")
    run = toys.train(tmp_path, LatentClusters, data=data, epochs=1)
    look = pyro_dg.inspect(run, data)
    summary, terms = look.summary(thorough=True), look.terms("train")
    kl = unit_kls(look.probe, look.examples("train"))
    assert [len(kl["k"]), len(kl["z"])] == [1, 4]
    assert {s: kl[s].sum() for s in kl} == pytest.approx({s: terms[s].mean() for s in kl}, abs=1e-4)
    assert summary["predictive_check"]
    assert summary["guide_quality"]["k_hat"] is not None


def test_a_global_latent_has_bounds_and_no_amortization_gap(tmp_path):
    data = toys.toy("vectors")
    run = toys.train(tmp_path, LastLayer, data=data, epochs=1)
    (guide,) = (result := pyro_dg.compare(run, data=data, **BRIEF))["guides"]
    assert guide["elbo"] == pytest.approx(guide["importance_weighted_bound"])
    assert (guide["k_hat"], guide["amortization_gap"]) == (None, None)
    assert guide["active_units"] == {"w": 10}
    assert len(list(tables(result))) == 3


def test_refuses_before_any_training(correlated, tmp_path, monkeypatch):
    monkeypatch.delattr(comparison, "fit_guide")
    run, data = correlated
    with pytest.raises(pyro_dg.InputError, match="'z'"):
        pyro_dg.compare(run, [posteriors.LowRank, pyro_dg.Guide], data)
    with pytest.raises(pyro_dg.InputError, match="seeds"):
        pyro_dg.compare(run, data=data, seeds=1)
    with pytest.raises(pyro_dg.InputError, match=r"'step'.*steps"):
        pyro_dg.compare(run, data=data, step=1)
    with pytest.raises(pyro_dg.InputError, match="erm has no ELBO"):
        pyro_dg.compare(toys.train(tmp_path, "erm", "vectors", epochs=1))
