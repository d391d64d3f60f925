import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import binomtest
from sklearn import metrics as reference

from pyro_dg.outcomes.classes import metrics
from pyro_dg.outcomes.classes.metrics import (
    Scorer,
    measure,
    measure_in_depth,
    overall_metrics,
    paired_differences,
)
from pyro_dg.prediction.result_tables import MOST_ROWS, by_class, by_domain, sample_notes
from tests.costs import peak_bytes


def noisy_predictions(classes, count=200):
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=count)
    logits = np.round(rng.normal(size=(count, classes)) + np.eye(classes)[y])  # rounding makes ties
    return y, softmax(logits, axis=1)


@pytest.mark.parametrize("classes", [2, 4])
def test_weighted_metrics_equal_scikit_learns(classes):
    y, p = noisy_predictions(classes)
    weights = np.random.default_rng(1).integers(3, size=len(y)).astype(float)
    overall, of_classes = Scorer(y, p)(weights[:, None])
    overall = {name: value.item() for name, value in overall.items()}
    guess, one_hot, weighted = p.argmax(1), np.eye(classes)[y], {"sample_weight": weights}
    assert overall_metrics(
        y.repeat(weights.astype(int)), p.repeat(weights.astype(int), 0)
    ) == pytest.approx(overall | {"n": weights.sum()})
    del overall["calibration_error"]
    assert overall == pytest.approx(
        {
            "accuracy": reference.accuracy_score(y, guess, **weighted),
            "balanced_accuracy": reference.balanced_accuracy_score(y, guess, **weighted),
            "auroc": reference.roc_auc_score(one_hot, p, **weighted),
            "auprc": reference.average_precision_score(one_hot, p, **weighted),
        }
    )
    assert of_classes["sensitivity"][0, 0] == pytest.approx(
        reference.recall_score(y == 0, guess == 0, **weighted)
    )
    assert of_classes["specificity"][0, 0] == pytest.approx(
        reference.recall_score(y != 0, guess != 0, **weighted)
    )


def test_calibration_error_by_hand_and_undefined_metrics_are_none():
    p = np.array([[0.95, 0.05], [0.95, 0.05], [0.35, 0.65], [0.35, 0.65]])
    result = measure(np.array([0, 0, 0, 1]), p, np.array(["a", "a", "b", ""]))
    assert result["calibration_error"] == pytest.approx((0.05 + 0.15) / 2)
    assert list(result["by_domain"]) == ["a", "b"]
    assert result["by_domain"]["a"]["auroc"] is None


def test_a_group_counts_as_one_unit():
    y, p = np.zeros(400, int), np.repeat([[0.9, 0.1], [0.1, 0.9]], 200, axis=0)
    nothing = np.full(400, "")

    def interval(groups):
        return measure_in_depth(y, p, nothing, groups, "ab")["intervals"]["accuracy"]

    assert interval(nothing) == pytest.approx(binomtest(200, 400).proportion_ci())
    assert interval(np.repeat(list("pqrs"), 100)) == pytest.approx(binomtest(2, 4).proportion_ci())


def test_pairing_finds_a_small_gain_that_separate_intervals_hide():
    y, none = np.zeros(400, int), np.full(400, "")
    worse, better = (np.eye(2)[(np.arange(400) >= right).astype(int)] for right in (200, 212))
    accuracy = paired_differences(y, better, worse, none)["accuracy"]
    assert accuracy["difference"] == pytest.approx(0.03)
    assert 0 < accuracy["interval"][0] < 0.03 < accuracy["interval"][1] < 0.05
    assert measure_in_depth(y, better, none, none, "ab")["intervals"]["accuracy"][0] < 0.5


@pytest.mark.filterwarnings("ignore:y_pred contains classes not in y_true")
def test_each_domain_is_scored_on_the_classes_that_it_has():
    y, p = noisy_predictions(6, count=120)
    domains = np.random.default_rng(1).integers(12, size=len(y)).astype(str)
    scored = measure(y, p, domains)["by_domain"]
    assert min(len(set(y[domains == name])) for name in scored) < 5
    for name, figures in scored.items():
        own_y, own_p = y[domains == name], p[domains == name]
        present = np.unique(own_y)
        columns = own_y[:, None] == present, own_p[:, present]
        assert figures == pytest.approx(
            overall_metrics(own_y, own_p)
            | {
                "balanced_accuracy": reference.balanced_accuracy_score(own_y, own_p.argmax(1)),
                "auroc": reference.roc_auc_score(*columns),
                "auprc": reference.average_precision_score(*columns),
            }
        )


def test_a_class_without_examples_has_only_a_specificity():
    y, none = np.array([0, 0, 3, 3]), np.full(4, "")
    classes = measure_in_depth(y, np.eye(4)[[0, 1, 3, 3]], none, none, "abcd")["by_class"]
    assert [part["specificity"] for part in classes.values()] == [1, 0.75, 1, 1]
    assert [part["auroc"] for part in classes.values()] == [0.75, None, None, 1]


def test_intervals_do_not_depend_on_how_many_draws_go_together(monkeypatch):
    (y, p), none = noisy_predictions(3, count=40), np.full(40, "")
    together = measure_in_depth(y, p, none, none, "abc")
    monkeypatch.setattr(metrics, "_WEIGHTS_AT_ONCE", 40 * 30)
    assert measure_in_depth(y, p, none, none, "abc") == together


def in_depth(classes, domains):
    y, p = noisy_predictions(classes, count=400)
    names = (np.arange(400) % domains).astype(str)
    return measure_in_depth(y, p, names, np.full(400, ""), [str(k) for k in range(classes)])


def test_no_array_spans_examples_and_draws_and_classes_or_domains():
    spanning = 8 * 400 * metrics.BOOTSTRAP_DRAWS * 40
    assert peak_bytes(lambda: in_depth(40, 200)) < spanning / 2


def test_long_tables_show_their_worst_rows():
    result = in_depth(40, 50)
    (kind, *_), rows = by_domain(result)
    shown = [result["by_domain"][name]["accuracy"] for name, *_ in rows[1:]]
    assert kind == "domain (worst 30 of 50)"
    assert shown == sorted(part["accuracy"] for part in result["by_domain"].values())[:MOST_ROWS]
    assert len(by_class(result)[1]) == MOST_ROWS
    assert "--json" in sample_notes(result)[-1]
