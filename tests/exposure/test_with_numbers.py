import numpy as np
import pytest
import torch

import pyro_dg
from pyro_dg.errors import InputError
from pyro_dg.training.setup.warm_start import warm_start

QUICK = {"epochs": 1, "hidden_dim": 16, "cross_validate": False}


def sites(seed, names=("site1", "site2", "site3"), centre=50, spread=8):
    x = np.random.default_rng(seed).normal(size=(90, 3))
    return pyro_dg.from_arrays(x, centre + spread * x[:, 0], np.resize(names, 90))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("numbers") / "run"
    return pyro_dg.train("erm", sites(0), test_domains="site3", out=out, **QUICK)


def started_from(run, data, **settings):
    experiment = pyro_dg.prepare("erm", data, init_from=run.path, **QUICK | settings)
    warm_start(experiment)
    return experiment


def predictions(holder, x):
    """The network's own, before any calibration."""
    with torch.no_grad():
        logits = holder.model.eval().logits(holder.predictor.preprocessor(x), {})
    return holder.model.problem.numbers.predictive(logits)[0]


def test_init_from_starts_at_the_same_predictions(run):
    data = sites(1, ("oslo", "bern"), centre=60, spread=3)
    later = started_from(run, data)
    x = np.zeros((2, 3), np.float32) + np.float32([[0.5], [-0.5]])
    assert torch.allclose(predictions(later, x)[:, :3], predictions(run, x)[:, :3], atol=0.05)


def test_another_quantity_starts_in_its_own_range(run):
    data = sites(1, centre=0.2, spread=0.01)
    later = started_from(run, data, test_domains="site1")
    assert (predictions(later, data.inputs())[:, 0] - 0.2).abs().max() < 0.1


def test_a_site_that_init_from_has_learnt_is_no_test(run):
    with pytest.raises(InputError, match="has learnt from site1"):
        started_from(run, sites(1), test_domains="site1")


def test_classes_are_told_why_the_networks_for_numbers_do_not_fit(run):
    x = np.random.default_rng(2).normal(size=(60, 3))
    with pytest.raises(InputError, match="That one predicts numbers"):
        started_from(run, pyro_dg.from_arrays(x, x[:, 0] > 0))


def test_evaluate_scores_what_was_learnt_apart(run):
    results = run.evaluate(sites(0))
    assert (results["trained_on"]["n"], results["test"]["n"]) == (60, 30)
