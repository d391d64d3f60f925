"""Measures of a classifier on labelled examples."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

METRICS = ("accuracy", "balanced_accuracy", "auroc", "auprc", "calibration_error")
CALIBRATION_BINS = 10
BOOTSTRAP_DRAWS = 1000
FEWEST_DRAWS = 100


class Scorer:
    """For the bootstrap: scores classes `y` against probabilities `p`, under any weighting.

    It sorts once, so that a thousand bootstrap draws take a second; scikit-learn, whose values
    the tests compare, sorts again for each.
    """

    def __init__(self, y: np.ndarray, p: np.ndarray):
        self.is_class = y == np.arange(p.shape[1])[:, None]
        self.is_predicted = p.argmax(1) == np.arange(p.shape[1])[:, None]
        self.is_right = p.argmax(1) == y
        self.confidence = p.max(1)
        self.bins = calibration_bins(self.confidence)
        self.ranks = [np.unique(-column, return_inverse=True)[1] for column in p.T]
        self.occurs = self.is_class.any(1)

    def __call__(self, weights: np.ndarray) -> tuple[dict[str, float], dict[str, np.ndarray]]:
        """The overall metrics, and those of each class against the rest. NaN if undefined."""
        positives, negatives = self.is_class @ weights, ~self.is_class @ weights
        areas = np.array([self._areas(k, weights) for k in range(len(self.ranks))])
        with np.errstate(invalid="ignore"):
            by_class = {
                "sensitivity": (self.is_class & self.is_predicted) @ weights / positives,
                "specificity": (~self.is_class & ~self.is_predicted) @ weights / negatives,
                "auroc": areas[:, 0],
                "auprc": areas[:, 1],
            }
        gaps = np.bincount(self.bins, weights * (self.confidence - self.is_right))
        # Undefined if the weights leave a class out: a mean over the rest is another metric.
        means = {name: float(values[self.occurs].mean()) for name, values in by_class.items()}
        overall = {
            "accuracy": self.is_right @ weights / weights.sum(),
            "balanced_accuracy": means["sensitivity"],
            "auroc": means["auroc"],
            "auprc": means["auprc"],
            "calibration_error": np.abs(gaps).sum() / weights.sum(),
        }
        return overall, by_class

    def _areas(self, k: int, weights: np.ndarray) -> tuple[float, float]:
        """AUROC and average precision. Tied examples pass the threshold together."""
        hits = np.bincount(self.ranks[k], weights * self.is_class[k])
        false_alarms = np.bincount(self.ranks[k], weights * ~self.is_class[k])
        if not (hits.any() and false_alarms.any()):
            return np.nan, np.nan
        auroc = false_alarms @ (hits.cumsum() - hits / 2) / (hits.sum() * false_alarms.sum())
        precision = hits.cumsum() / np.maximum((hits + false_alarms).cumsum(), 1e-12)
        return auroc, hits @ precision / hits.sum()


def calibration_bins(confidence: np.ndarray) -> np.ndarray:
    return np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)


def score(metric: str, y: np.ndarray, p: np.ndarray) -> float:
    """One of METRICS. A mean is over the classes that occur. NaN if undefined."""
    from sklearn import metrics  # takes a second, and prediction does without it

    guess, classes = p.argmax(1), np.unique(y)
    if metric == "accuracy":
        return metrics.accuracy_score(y, guess)
    if metric == "balanced_accuracy":
        return metrics.recall_score(y, guess, labels=classes, average="macro")
    if metric == "calibration_error":
        confidence = p.max(1)
        gaps = np.bincount(calibration_bins(confidence), confidence - (guess == y))
        return np.abs(gaps).sum() / len(y)
    area = {"auroc": metrics.roc_auc_score, "auprc": metrics.average_precision_score}[metric]
    return area(y[:, None] == classes, p[:, classes]) if len(classes) > 1 else np.nan


def overall_metrics(y: np.ndarray, p: np.ndarray) -> dict[str, Any]:
    return {"n": len(y)} | {name: _as_json(score(name, y, p)) for name in METRICS}


def measure(y: np.ndarray, p: np.ndarray, domains: np.ndarray) -> dict[str, Any]:
    """The metrics, overall and under `by_domain`. `domains` holds names, "" if unknown."""
    by_domain = {
        str(name): overall_metrics(y[domains == name], p[domains == name])
        for name in np.unique(domains[domains != ""])
    }
    return overall_metrics(y, p) | {"by_domain": by_domain}


def measure_in_depth(
    y: np.ndarray, p: np.ndarray, domains: np.ndarray, groups: np.ndarray, classes: Sequence[str]
) -> dict[str, Any]:
    """`measure`, with each class's metrics, and 95% intervals from resampling whole groups."""
    scorer = Scorer(y, p)
    overall, by_class = scorer(np.ones(len(y)))
    unit = _resampling_units(groups)
    draws = [scorer(weights[unit]) for weights in _bootstrap(unit.max() + 1)]
    return measure(y, p, domains) | {
        "groups": int(unit.max() + 1),
        "intervals": {name: _interval([draw[name] for draw, _ in draws]) for name in overall},
        "by_class": {
            label: {
                "n": int((y == k).sum()),
                **{name: _as_json(values[k]) for name, values in by_class.items()},
                "intervals": {
                    name: _interval([draw[name][k] for _, draw in draws]) for name in by_class
                },
            }
            for k, label in enumerate(classes)
        },
    }


def mean_with_interval(
    values: np.ndarray, groups: np.ndarray
) -> tuple[float | None, list[float] | None]:
    """The mean, and its 95% interval from resampling whole groups."""
    if not len(values):
        return None, None
    unit = _resampling_units(groups)
    sums, sizes = np.bincount(unit, values), np.bincount(unit)
    draws = [weights @ sums / (weights @ sizes) for weights in _bootstrap(len(sizes))]
    return float(values.mean(dtype=float)), _interval(draws)


def standard_error(values: np.ndarray, groups: np.ndarray) -> float | None:
    """Of the mean, where only whole groups are independent."""
    sums = np.bincount(_resampling_units(groups), values - values.mean(dtype=float))
    units = len(sums)
    return float(np.sqrt(sums @ sums * units / (units - 1)) / len(values)) if units > 1 else None


def paired_differences(
    y: np.ndarray, p: np.ndarray, baseline: np.ndarray, groups: np.ndarray
) -> dict[str, dict[str, Any]]:
    """Each metric of `p` minus that of `baseline`. Both are scored on the same draws."""
    ours, theirs, unit = Scorer(y, p), Scorer(y, baseline), _resampling_units(groups)

    def differences(weights: np.ndarray) -> dict[str, float]:
        first, second = ours(weights)[0], theirs(weights)[0]
        return {name: first[name] - second[name] for name in METRICS}

    draws = [differences(weights[unit]) for weights in _bootstrap(unit.max() + 1)]
    return {
        name: {"difference": _as_json(value), "interval": _interval([d[name] for d in draws])}
        for name, value in differences(np.ones(len(y))).items()
    }


def _bootstrap(units: int) -> Iterator[np.ndarray]:
    """For each draw, how often it holds each unit."""
    rng = np.random.default_rng(0)
    for _ in range(BOOTSTRAP_DRAWS if units > 1 else 0):
        yield np.bincount(rng.integers(units, size=units), minlength=units).astype(float)


def _resampling_units(groups: np.ndarray) -> np.ndarray:
    """A number for each group. An example without a group is one of its own."""
    _, unit = np.unique(groups, return_inverse=True)
    alone = groups == ""
    unit[alone] = len(groups) + np.arange(alone.sum())
    return np.unique(unit, return_inverse=True)[1]


def _interval(draws: list[float]) -> list[float] | None:
    defined = [draw for draw in draws if not np.isnan(draw)]
    return np.quantile(defined, [0.025, 0.975]).tolist() if len(defined) >= FEWEST_DRAWS else None


def _as_json(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
