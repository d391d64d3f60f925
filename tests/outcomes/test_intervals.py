"""Intervals hold their coverage with few cases, at 100%, and where examples come in groups."""

from collections import Counter

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binom, binomtest, ttest_1samp

from pyro_dg.outcomes.classes import metrics
from pyro_dg.outcomes.intervals import mean_with_interval, rate_with_interval, standard_error
from pyro_dg.outcomes.labelled import Labelled
from pyro_dg.prediction.decisions.achieved import achieved_by
from pyro_dg.prediction.decisions.rules import Rules, Sets, Threshold
from pyro_dg.prediction.result_tables import by_class


@pytest.mark.parametrize(("hits", "count"), [(10, 10), (0, 10), (7, 10), (1, 1), (499, 500)])
@pytest.mark.parametrize("copies", [1, 30])
def test_a_rate_has_clopper_pearsons_interval_and_copies_add_nothing(hits, count, copies):
    unit = np.arange(count).repeat(copies)
    _, interval = rate_with_interval(unit < hits, unit)
    assert interval == pytest.approx(binomtest(hits, count).proportion_ci())


def test_ten_ill_among_500_all_found():
    y, none = (np.arange(500) < 10).astype(int), np.full(500, "")
    p, classes = np.eye(2)[y], ("well", "ill")
    result = metrics.measure_in_depth(y, p, none, none, classes)
    few, many = "1.000 (0.692-1.000)", "1.000 (0.992-1.000)"
    assert by_class(result)[1][1] == ["ill", 10, few, many, few, few]
    assert result["intervals"]["balanced_accuracy"] == pytest.approx([0.83, 1], abs=0.01)
    assert result["intervals"]["auroc"] == pytest.approx([0.692, 1], abs=0.001)

    threshold = Threshold(positive="ill", sensitivity=0.9, specificity=None, cutoff=0.5)
    sets = Sets(coverage=0.9, each_class=False, cutoffs=dict.fromkeys(classes, 0.5))
    rules = Rules(threshold=threshold, sets=sets)
    achieved = achieved_by(Labelled(y, p, none, none, none, classes), rules)
    assert achieved["sensitivity"]["interval"] == pytest.approx([0.692, 1], abs=0.001)
    assert achieved["set_size"]["interval"] == pytest.approx([1, 1.007], abs=0.001)
    low, high = metrics.paired_differences(y, p, p, none)["balanced_accuracy"]["interval"]
    assert low < -0.1 < 0.1 < high


@pytest.mark.parametrize("rate", [0.5, 0.9, 0.99])
@pytest.mark.parametrize("correlation", [0.01, 0.3, 0.9])
@pytest.mark.parametrize("groups", [3, 10, 50])
def test_a_rate_is_covered_in_groups_of_unequal_sizes(rate, correlation, groups):
    rng, concentration, covered = np.random.default_rng(0), 1 / correlation - 1, []
    for _ in range(400):
        unit = np.arange(groups).repeat(rng.geometric(0.1, groups))
        own = rng.beta(rate * concentration, (1 - rate) * concentration, groups)
        _, (low, high) = rate_with_interval(rng.random(len(unit)) < own[unit], unit)
        covered.append(low <= rate <= high)
    assert np.mean(covered) >= 0.95


def patients(rng, ill, well, slices, gap):
    """Most of a slice's marker is its patient's."""
    patient = np.arange(ill + well).repeat(slices)
    y = (patient < ill).astype(int)
    marker = gap * (y - 0.5) + rng.normal(size=ill + well)[patient] + rng.normal(0, 0.3, len(y))
    return y, expit(np.stack([-marker, marker], 1)), patient.astype(str)


@pytest.mark.parametrize(("well", "slices", "gap"), [(190, 1, 4), (10, 8, 3), (40, 1, 1.5)])
def test_every_metric_is_covered_with_ten_ill(well, slices, gap, monkeypatch):
    monkeypatch.setattr(metrics, "BOOTSTRAP_DRAWS", 110)
    rng, covered, trials = np.random.default_rng(0), Counter(), 100
    y, p, _ = patients(rng, 10_000, 1_000 * well, 1, gap)
    overall, of_classes = metrics.Scorer(y, p)(np.ones((len(y), 1)))
    del overall["calibration_error"]  # which is no rate, and is biased upwards
    truth = {name: value.item() for name, value in overall.items()}
    truth |= {("ill", name): values[1, 0] for name, values in of_classes.items()}
    for _ in range(trials):
        y, p, groups = patients(rng, 10, well, slices, gap)
        result = metrics.measure_in_depth(y, p, np.full(len(y), ""), groups, ("well", "ill"))
        of_ill = {
            ("ill", name): ends for name, ends in result["by_class"]["ill"]["intervals"].items()
        }
        intervals = result["intervals"] | of_ill
        covered.update(n for n in truth if intervals[n][0] <= truth[n] <= intervals[n][1])
    # Exact intervals cover 95% on average, and so may fall short by chance in so few trials.
    assert min(covered[name] for name in truth) >= binom.ppf(0.02, trials, 0.95), covered


def test_many_groups_give_little_more_than_the_normal_interval():
    rng, unit = np.random.default_rng(0), np.arange(1000).repeat(10)
    hits = rng.random(len(unit)) < rng.beta(4, 1, 1000)[unit]
    _, (low, high) = rate_with_interval(hits, unit)
    assert 1 < (high - low) / (2 * 1.96 * standard_error(hits, unit.astype(str))) < 1.1


def test_copies_within_a_group_do_not_narrow_a_means_interval():
    values = np.random.default_rng(0).normal(size=5)
    _, interval = mean_with_interval(values.repeat(20), np.arange(5).astype(str).repeat(20))
    assert interval == pytest.approx(ttest_1samp(values, 0).confidence_interval())
