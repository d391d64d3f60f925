import numpy as np
import pytest
import torch

from pyro_dg.outcomes.numbers.metrics import is_covered
from pyro_dg.outcomes.numbers.outcome import Numbers

OUTCOME = Numbers(0.0, 1.0, 1)


def fitted(logits, y, d):
    calibration = OUTCOME.calibration()
    calibration.fit(padded(logits), y, d, np.ones(len(y)))
    return calibration


def padded(logits):
    return OUTCOME.calibration()(torch.tensor(logits).float(), None).numpy()


def predicted(calibration, logits):
    return OUTCOME.predictive(calibration(torch.tensor(logits).float(), None)).numpy()


def test_it_changes_nothing_until_it_is_fitted():
    logits = np.random.default_rng(0).normal(size=(5, 3))
    np.testing.assert_allclose(padded(logits)[:, :3], logits, atol=1e-6)


@pytest.mark.parametrize("best", ["network", "linear", "mean"])
def test_stacking_finds_the_prediction_that_holds(best):
    rng = np.random.default_rng(0)
    logits = np.c_[rng.normal(size=600), np.zeros((600, 2)), rng.normal(size=600)]
    y = {"network": logits[:, 0], "linear": logits[:, 3], "mean": 0}[best]
    calibration = fitted(logits, y + rng.normal(0, 0.3, 600), np.arange(600) % 12)
    assert calibration.summary()["stacking"][best] > 0.9


def test_intervals_cover_both_quiet_and_noisy_inputs_though_the_network_is_too_sure():
    rng = np.random.default_rng(0)
    value, scale = rng.normal(size=8000), np.tile([0.1, 1.0], 4000)
    y = value + scale * rng.standard_t(4, 8000)
    logits = np.c_[value, np.log(scale / 5), np.full(8000, 4.0)]
    p = predicted(fitted(logits[:4000], y[:4000], np.arange(4000) // 100), logits[4000:])
    assert is_covered(y[4000:], p).reshape(-1, 2).mean(0) == pytest.approx(0.9, abs=0.025)
    assert p[0, 3] == pytest.approx(4, abs=1)


def test_intervals_are_wider_where_few_domains_have_shown_how_far_one_may_lie():
    value = np.random.default_rng(0).normal(size=1200)
    logits, y = np.c_[value, np.zeros((1200, 2))], value + np.repeat([-0.3, 0.3], 600)
    few, many = (predicted(fitted(logits, y, np.arange(1200) // n), logits) for n in (300, 10))
    assert np.ptp(few[0, 1:3]) / np.ptp(many[0, 1:3]) == pytest.approx(2.132 / 1.658, abs=0.04)


def test_a_folds_logits_mean_the_same_in_the_units_of_the_whole():
    fold, whole = Numbers(10.0, 2.0, 1), Numbers(13.0, 5.0, 1)
    logits = padded(np.random.default_rng(0).normal(size=(4, 4)))
    restated = whole.restated(logits, fold)
    ours, theirs = whole.predictive(torch.tensor(restated)), fold.predictive(torch.tensor(logits))
    np.testing.assert_allclose(ours, theirs, rtol=1e-5)
    np.testing.assert_allclose(whole.in_units(restated[:, 3:]), fold.in_units(logits[:, 3:]), 1e-5)


def test_a_prediction_that_misses_each_level_is_kept_for_adapting_alone():
    rng, d = np.random.default_rng(0), np.arange(600) % 12
    y = rng.normal(size=600)
    logits = np.c_[y + rng.normal(0, 0.7, 600), np.zeros((600, 2)), y + 4 * rng.normal(size=12)[d]]
    plain, within = fitted(logits, y, d).weights[:, 1]
    assert plain < 0.1 and within > 0.9
