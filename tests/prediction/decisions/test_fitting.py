import numpy as np
import pytest
from scipy.special import softmax

from pyro_dg import InputError
from pyro_dg.outcomes.labelled import Labelled
from pyro_dg.outcomes.referral import mean_of_the_rest
from pyro_dg.prediction.decisions.achieved import achieved_by
from pyro_dg.prediction.decisions.fitting import Targets, fit_rules

CLASSES = ("a", "b", "c")


def labelled(y, p, groups=None, domains=None):
    none = np.full(len(y), "")
    domains, groups = (none if names is None else np.array(names) for names in (domains, groups))
    return Labelled(np.array(y), np.float32(p), domains, groups, none, CLASSES[: len(p[0])])


def draw(rng, count, shares=(0.6, 0.3, 0.1)):
    y = rng.choice(3, count, p=shares)
    logits = rng.normal(size=(count, 3)) + 1.5 * np.eye(3)[y] + np.log([0.6, 0.3, 0.1]) / 1.5
    return labelled(y, softmax(1.5 * logits, axis=1))


def test_targets_are_met_on_fresh_data_on_average_and_not_by_far():
    rng, rates = np.random.default_rng(0), []
    fresh = draw(rng, 4000)
    for _ in range(200):
        val = draw(rng, 200)
        one = fit_rules(val, Targets(sensitivity=0.9, positive="b", coverage=0.95))
        other = fit_rules(val, Targets(specificity=0.8, positive="b", refer=0.25))
        rates.append(
            [
                np.mean(one.calls(fresh.p, CLASSES)[fresh.y == 1] == 1),
                one.sets.members(fresh.p, CLASSES)[np.arange(4000), fresh.y].mean(),
                np.mean(other.calls(fresh.p, CLASSES)[fresh.y != 1] != 1),
                other.refers(fresh.p, CLASSES).mean(),
            ]
        )
    assert np.mean(rates, axis=0) == pytest.approx([0.905, 0.95, 0.8, 0.25], abs=0.015)


def test_coverage_of_each_class_survives_another_prevalence():
    rng = np.random.default_rng(0)
    val, rare_is_common = draw(rng, 5000), draw(rng, 2000, (0.05, 0.05, 0.9))
    overall, each = (
        achieved_by(rare_is_common, fit_rules(val, Targets(coverage=0.9, each_class=each_class)))
        for each_class in (False, True)
    )
    assert overall["coverage"]["value"] < 0.8
    assert each["coverage"]["value"] > 0.88


def test_the_threshold_by_hand():
    p_b = np.array([0.1, 0.2, 0.3, 0.6, 0.25, 0.4, 0.7, 0.9])
    val = labelled([0] * 4 + [1] * 4, np.c_[1 - p_b, p_b])
    rules = fit_rules(val, Targets(sensitivity=0.8, positive="b"))
    assert rules.threshold.cutoff == 0.25
    achieved = achieved_by(val, rules)
    assert [achieved[name]["value"] for name in ("sensitivity", "specificity")] == [1, 0.5]
    rules = fit_rules(val, Targets(specificity=0.8, positive="b"))
    assert rules.calls(val.p, val.classes).tolist() == [0, 0, 0, 0, 0, 0, 1, 1]


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ({}, "nothing to decide"),
        ({"coverage": 95}, "above 0 and below 1"),
        ({"coverage": float("nan")}, "above 0 and below 1"),
        ({"coverage": 0.999}, "at least 999 validation examples, and the run has 200"),
        ({"coverage": 0.98, "each_class": True}, "at least 49 validation examples of 'c'"),
        ({"sensitivity": 0.9}, "--positive, one of a, b, c"),
        ({"sensitivity": 0.9, "positive": "B"}, "Did you mean 'b'"),
        ({"sensitivity": 0.99, "positive": "b"}, "at least 99 validation examples of 'b'"),
        ({"sensitivity": 0.95, "specificity": 0.95, "positive": "b"}, "No threshold gives both"),
        ({"refer": 0.1, "each_class": True}, "Give --coverage too"),
    ],
)
def test_targets_that_cannot_be_met_are_refused(targets, message):
    with pytest.raises(InputError, match=message):
        fit_rules(draw(np.random.default_rng(0), 200), Targets(**targets))


@pytest.mark.parametrize("targets", [{"sensitivity": 0.8, "positive": "b"}, {"coverage": 0.8}])
def test_a_model_that_knows_nothing_gets_no_rule(targets):
    with pytest.raises(InputError, match="reached only by"):
        fit_rules(labelled([0, 1] * 10, [[0.5, 0.5]] * 20), Targets(**targets))


def test_referral_takes_the_least_trusted_first_and_shares_out_ties():
    rest = mean_of_the_rest(np.array([1, 0, 0, 1]), np.array([0.9, 0.5, 0.7, 0.7]))
    assert rest == pytest.approx([2 / 4, 2 / 3, 1.5 / 2, 1])


def test_a_mixed_group_has_a_class_only_if_it_holds_a_positive():
    p = [[1, 0], [0.5, 0.5], [0, 1], [1, 0], [0, 1], [0, 1]]
    rows = labelled([0, 0, 1, 0, 1, 1], p, ["x", "x", "y", "y", "x", ""], list("nnnnss"))
    pure = rows.by_group()
    assert (pure.y.tolist(), pure.p.tolist()) == ([0, 1], [[0.75, 0.25], [0, 1]])
    assert rows.by_group("b").y.tolist() == [0, 1, 1]
