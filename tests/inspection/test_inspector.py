import math

import numpy as np
import pyro
import pytest
import torch
from torch.distributions import kl_divergence

import pyro_dg
from pyro_dg.inspection import measures
from pyro_dg.inspection.judging import units
from pyro_dg.inspection.sites import describe_sites
from pyro_dg.zoo import BUILT_IN
from tests import toys

BOUND = ["z_y", "s", "z_d", "z_x", "x"]


def test_terms_agree_with_the_raw_traces(healthy):
    terms, (model, guide) = healthy.terms("test"), healthy.pyro_traces("test")
    model.compute_log_prob()
    kl = kl_divergence(guide.nodes["z_d"]["fn"], model.nodes["z_d"]["fn"])
    np.testing.assert_allclose(terms["z_d"], kl[0], rtol=1e-5)
    np.testing.assert_allclose(terms["x"], -model.nodes["x"]["log_prob"][0], rtol=1e-5)


def test_the_elbo_has_the_bound_sites_alone_at_weight_one(healthy):
    terms, held_out = healthy.terms(), healthy.summary(samples=8)["held_out"]
    np.testing.assert_allclose(healthy.elbo(), -sum(terms[site] for site in BOUND), rtol=1e-6)
    assert held_out["elbo"] == pytest.approx(healthy.elbo().mean(), rel=1e-6)
    assert held_out["elbo"] < held_out["importance_weighted_bound"] < 0
    bits = -held_out["elbo"] / math.log(2)
    assert held_out["bits_per_pixel"] == pytest.approx(bits / (12 * 12))
    assert held_out["bits_per_dimension"] == pytest.approx(bits / (3 * 12 * 12))


def test_a_density_has_no_bits(vector_run):
    held_out = pyro_dg.inspect(vector_run).summary()["held_out"]
    assert held_out["elbo"] < 0
    assert held_out["bits_per_pixel"] is held_out["bits_per_dimension"] is None


def test_the_terms_of_an_epoch_add_up_to_its_loss(healthy):
    summary, trace = healthy.summary(samples=1), healthy.trace
    steps = trace["value"][(trace["site"] == "loss") & (trace["epoch"] == summary["epoch"])]
    assert summary["loss"] == pytest.approx(steps.mean(), rel=1e-5)
    assert sum(term["share"] for term in summary["terms"].values()) == pytest.approx(1)
    assert summary["terms"]["y"]["weighted"] == pytest.approx(1e3 * summary["terms"]["y"]["raw"])
    domains = [(row["split"], row["domain"]) for row in summary["by_domain"]]
    assert domains == [("train", "a"), ("train", "b"), ("val", "a"), ("val", "b"), ("test", "c")]


def test_a_spoilt_image_is_explained_worst(healthy):
    x, y, domains = toys.toy_arrays()
    x[7] = 255 - x[7]
    terms = healthy.terms(pyro_dg.from_arrays(x, y, domains))
    assert measures.worst_rows(healthy.probe, terms)[0] == 7


def test_new_labels_are_matched_by_name(healthy):
    x, y, _ = toys.toy_arrays()
    dogs = x[y == "dog"]
    right, wrong = (healthy.terms(pyro_dg.from_arrays(dogs, [n] * 36)) for n in ("dog", "cat"))
    assert right["y"].mean() < math.log(2) < wrong["y"].mean()
    assert not healthy.terms(dogs)["y"].any()
    with pytest.raises(pyro_dg.InputError, match="does not know these classes: cow"):
        healthy.terms(pyro_dg.from_arrays(dogs, ["cow"] * 36))


def test_latents_are_those_of_prediction(healthy):
    x = toys.toy_arrays()[0]
    topics = pyro_dg.load(healthy.folder.path).predict(x).topics
    np.testing.assert_allclose(healthy.latents(x)["s"], topics, rtol=1e-5)
    assert np.abs(healthy.reconstruct(x[:2]) - x[:2] / 255).mean() < 0.08


def test_varying_units_do_not_depend_on_scale():
    rng = np.random.default_rng(0)
    means = rng.normal(size=(500, 4)) * [1, 0.01, 1e-3, 1]
    draws = means + rng.normal(size=(500, 4)) * [1, 1, 1e-3, 100]
    assert units.varying(means, draws).tolist() == [True, False, True, False]


def test_a_topic_with_a_constant_share_is_unused():
    first = np.linspace(0, 0.7, 100)
    shares = np.stack([first, np.full(100, 0.3), 0.7 - first], axis=1)
    assert units.used_topics(shares).tolist() == [True, False, True]


def test_an_experiment_is_left_as_it_was():
    experiment = toys.prepare("whduva")
    batch = next(experiment.batches())
    weights = {name: value.clone() for name, value in experiment.predictor.state_dict().items()}
    random_state, names = torch.get_rng_state(), set(pyro.get_param_store())
    inspector = pyro_dg.inspect(experiment)
    assert {terms.shape for terms in inspector.terms(batch).values()} == {(2, 8)}
    assert inspector.latents(batch)["s"].shape == (2, 1, 3)
    assert describe_sites(experiment) == describe_sites(experiment)
    torch.testing.assert_close(experiment.predictor.state_dict(), weights, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert set(pyro.get_param_store()) == names
    assert experiment.model.training


@pytest.mark.parametrize("method", sorted(BUILT_IN - {"deep-all"}))
def test_every_method_can_be_traced(method):
    experiment = toys.prepare(method)
    sites = describe_sites(experiment)
    assert {site["phase"] for site in sites} == {phase.name for phase in experiment.phases}
    assert all(math.isfinite(site["value"]) for site in sites)
    bound = {site["site"] for site in sites if site["in_bound"]}
    assert bound == set(pyro_dg.inspect(experiment).probe.roles.bound)
    assert ("x" in bound) == isinstance(experiment.model.settings, pyro_dg.AutoencoderMethod)


def test_a_missing_label_makes_a_kl_sampled():
    sites = {site["site"]: site for site in describe_sites(toys.prepare(labels_per_class=2))}
    assert (sites["z_y"]["model"], sites["z_y"]["term"]) == ("SummedOut", "sampled KL")
    assert sites["z_d"]["term"] == "analytic KL"


@pytest.mark.parametrize("setting", [{"objective": "iwae", "particles": 2}, {"free_bits": 50.0}])
def test_a_trace_has_the_terms_of_the_objective(setting):
    *sites, added = describe_sites(toys.prepare(kind="vectors", **setting))
    if "free_bits" in setting:
        latents = [site for site in sites if site["term"].endswith("KL")]
        missing = sum(s["weight"] * (50 * s["shape"][-1] - s["value"]) for s in latents)
        assert (added["site"], added["value"]) == ("free_bits", pytest.approx(missing, rel=1e-4))
    else:
        assert added["site"] == "iwae" and added["value"] < 0
        assert sites[0]["term"] == "sampled KL"


def test_a_baseline_has_no_elbo(baseline_run):
    inspector = pyro_dg.inspect(baseline_run)
    assert inspector.summary()["held_out"] is None
    with pytest.raises(pyro_dg.InputError, match="has no bound"):
        inspector.elbo()
