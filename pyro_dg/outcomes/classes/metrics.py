"""Measures of a classifier on labelled examples."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from pyro_dg.outcomes.intervals import (
    bounded_interval,
    effective_count,
    independent_units,
    rate_with_interval,
)

METRICS = ("accuracy", "balanced_accuracy", "auroc", "auprc", "calibration_error")
CALIBRATION_BINS = 10
BOOTSTRAP_DRAWS = 1000
FEWEST_DRAWS = 100
_AREAS = ("auroc", "auprc")
_WEIGHTS_AT_ONCE = 2**19

Figures = dict[str, np.ndarray]


class Scorer:
    """Scores classes `y` against probabilities `p`, in all `parts` and under many weightings.

    Every count is a sparse matrix times the weights, so all parts, classes and bootstrap draws
    share one pass. scikit-learn, whose values the tests compare, takes a call and a sort for each.
    A cell is one class in one part.
    """

    def __init__(self, y: np.ndarray, p: np.ndarray, parts: np.ndarray | None = None):
        """`parts` numbers each example's part from 0. By default there is one."""
        parts = np.zeros(len(y), int) if parts is None else parts
        count, classes, guess, confidence = parts.max() + 1, p.shape[1], p.argmax(1), p.max(1)
        true, called, is_right = y * count + parts, guess * count + parts, guess == y
        cells = np.unique(np.r_[true, called, np.arange(classes) * count])
        self.part_of_cell = cells % count
        self.sizes, self.right = _adder(parts, count), _adder(parts, count, is_right)
        bins = parts * CALIBRATION_BINS + calibration_bins(confidence)
        self.gaps = _adder(bins, count * CALIBRATION_BINS, confidence - is_right)
        self.members = _adder(cells.searchsorted(true), len(cells))
        self.found = _adder(cells.searchsorted(true), len(cells), is_right)
        self.mistaken = _adder(cells.searchsorted(called), len(cells), ~is_right)
        self.occurs = np.isin(cells, true)
        self.by_part = _adder(self.part_of_cell[self.occurs], count)

        self._examples = y, p, parts, cells.searchsorted(true)

    @np.errstate(invalid="ignore", divide="ignore")
    def __call__(self, weights: np.ndarray, with_areas: bool = True) -> tuple[Figures, Figures]:
        """From [examples, draws]: the metrics [parts, draws], and each cell's [cells, draws].

        With one part, the cells are the classes. NaN stands for what is undefined.
        """
        sizes, positives = self.sizes @ weights, self.members @ weights
        negatives = sizes[self.part_of_cell] - positives
        by_cell = {
            "sensitivity": self.found @ weights / positives,
            "specificity": 1 - self.mistaken @ weights / negatives,
        }
        if with_areas:
            disordered, precision = self._curves.sums(weights)
            by_cell["auroc"] = 1 - disordered / (positives * negatives)
            by_cell["auprc"] = np.where(negatives > 0, precision / positives, np.nan)
        # Undefined if the weights leave a class out: a mean over the rest is another metric.
        classes = self.by_part.sum(1)[:, None]
        means = {name: self.by_part @ of[self.occurs] / classes for name, of in by_cell.items()}
        gaps = np.abs(self.gaps @ weights).reshape(len(sizes), CALIBRATION_BINS, -1)
        overall = {
            "accuracy": self.right @ weights / sizes,
            "balanced_accuracy": means["sensitivity"],
            "calibration_error": gaps.sum(1) / sizes,
        }
        return overall | {name: means[name] for name in _AREAS if with_areas}, by_cell

    @cached_property
    def _curves(self) -> "_Curves":
        return _Curves(*self._examples, len(self.occurs))


class _Curves:
    """Each cell against the rest. Its thresholds are the probabilities that its members got."""

    def __init__(
        self, y: np.ndarray, p: np.ndarray, parts: np.ndarray, cell_of: np.ndarray, cells: int
    ):
        curves = [_curve(y == k, p[:, k], parts) for k in np.unique(y)]
        hits, false_alarms, ties, examples = zip(*curves, strict=True)
        self.hits, self.false_alarms, self.ties = map(vstack, (hits, false_alarms, ties))
        cell = cell_of[np.concatenate(examples)]
        self.by_cell, self.first_of_cell = _adder(cell, cells), cell.searchsorted(cell)

    def sums(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Over each cell's members: the others that rank higher, and the precision."""
        hits = self.hits @ weights
        found, false_alarms = self._so_far(hits), self._so_far(self.false_alarms @ weights)
        higher = false_alarms - self.ties @ weights / 2
        precision = found / np.maximum(found + false_alarms, 1e-12)
        return self.by_cell @ (hits * higher), self.by_cell @ (hits * precision)

    def _so_far(self, counts: np.ndarray) -> np.ndarray:
        """Running totals over the thresholds, which begin anew with each cell."""
        totals = counts.cumsum(0)
        return totals - (totals - counts)[self.first_of_cell]


def _curve(
    is_member: np.ndarray, p: np.ndarray, parts: np.ndarray
) -> tuple[csr_array, csr_array, csr_array, np.ndarray]:
    """One class's thresholds, part by part from the highest down, and an example that set each.

    The matrices [thresholds, examples] mark the members at each threshold, the others that first
    pass there, and those of the others that lie exactly on it.
    """
    keys = parts - 1j * p  # complex numbers sort by their real part first
    thresholds, firsts = np.unique(keys[is_member], return_index=True)
    place = thresholds.searchsorted(keys)
    reached = np.append(thresholds, -1)[place]
    is_false_alarm = ~is_member & (reached.real == parts)
    marks = (is_member, is_false_alarm, is_false_alarm & (reached == keys))
    hits, false_alarms, ties = (_adder(place, len(thresholds), mark) for mark in marks)
    return hits, false_alarms, ties, np.flatnonzero(is_member)[firsts]


def _adder(rows: np.ndarray, count: int, factors: np.ndarray | None = None) -> csr_array:
    """The matrix that adds each of its inputs, times its factor, to one of `count` rows."""
    factors = np.ones(len(rows)) if factors is None else factors
    kept = np.flatnonzero(factors)
    return csr_array((factors[kept], (rows[kept], kept)), (count, len(rows)), float)


def calibration_bins(confidence: np.ndarray) -> np.ndarray:
    return np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)


def score(metric: str, y: np.ndarray, p: np.ndarray) -> float:
    """One of METRICS. A mean is over the classes that occur. NaN if undefined."""
    return Scorer(y, p)(np.ones((len(y), 1)), metric in _AREAS)[0][metric].item()


def overall_metrics(y: np.ndarray, p: np.ndarray) -> dict[str, Any]:
    return _of_parts(y, p, np.zeros(len(y), int))[0]


def measure(y: np.ndarray, p: np.ndarray, domains: np.ndarray) -> dict[str, Any]:
    """The metrics, overall and under `by_domain`. `domains` holds names, "" if unknown."""
    names, parts = np.unique(domains, return_inverse=True)
    by_domain = dict(zip(names.tolist(), _of_parts(y, p, parts), strict=True))
    by_domain.pop("", None)
    return overall_metrics(y, p) | {"by_domain": by_domain}


def _of_parts(y: np.ndarray, p: np.ndarray, parts: np.ndarray) -> list[dict[str, Any]]:
    figures, _ = Scorer(y, p, parts)(np.ones((len(y), 1)))
    return [
        {"n": size} | {name: _as_json(figures[name][part, 0]) for name in METRICS}
        for part, size in enumerate(np.bincount(parts).tolist())
    ]


def measure_in_depth(
    y: np.ndarray, p: np.ndarray, domains: np.ndarray, groups: np.ndarray, classes: Sequence[str]
) -> dict[str, Any]:
    """`measure`, with each class's metrics, and 95% intervals that count a group as one unit."""
    scorer, unit, guess = Scorer(y, p), independent_units(groups), p.argmax(1)
    overall, by_class = scorer(np.ones((len(y), 1)))
    # A rate's variance has a formula. That of the other metrics comes from the bootstrap.
    draws = [scorer(weights[unit]) for weights in _bootstrap(unit)]
    variances = {name: _variance([draw[name][0] for draw, _ in draws]) for name in METRICS}
    variances["balanced_accuracy"] = _variance_of_balanced_mean(guess == y, y, unit)
    intervals = {
        name: bounded_interval(overall[name].item(), variances[name], units)
        for name, units in _effective_counts(y, unit).items()
    } | {"accuracy": rate_with_interval(guess == y, unit)[1]}

    def of_class(k: int) -> dict[str, Any]:
        members, others = unit[y == k], unit[y != k]
        count = effective_count(members)
        areas = {
            name: bounded_interval(
                by_class[name][k, 0], _variance([draw[name][k] for _, draw in draws]), units
            )
            for name, units in (("auroc", min(count, effective_count(others))), ("auprc", count))
        }
        return {
            "n": len(members),
            **{name: _as_json(values[k, 0]) for name, values in by_class.items()},
            "intervals": {
                "sensitivity": rate_with_interval(guess[y == k] == k, members)[1],
                "specificity": rate_with_interval(guess[y != k] != k, others)[1],
                **areas,
            },
        }

    return measure(y, p, domains) | {
        "groups": int(unit.max() + 1),
        "intervals": intervals,
        "by_class": {label: of_class(k) for k, label in enumerate(classes)},
    }


def paired_differences(
    y: np.ndarray, p: np.ndarray, baseline: np.ndarray, groups: np.ndarray
) -> dict[str, dict[str, Any]]:
    """Each metric of `p` minus that of `baseline`. Both are scored on the same draws."""
    ours, theirs, unit = Scorer(y, p), Scorer(y, baseline), independent_units(groups)

    def differences(weights: np.ndarray) -> Figures:
        first, second = ours(weights)[0], theirs(weights)[0]
        return {name: first[name][0] - second[name][0] for name in METRICS}

    draws = [differences(weights[unit]) for weights in _bootstrap(unit)]
    counts = _effective_counts(y, unit)

    def interval(name: str, value: float) -> list[float] | None:
        """A difference lies between -1 and 1."""
        variance = _variance([draw[name] for draw in draws])
        ends = bounded_interval((value + 1) / 2, variance / 4, counts[name])
        return ends and [2 * end - 1 for end in ends]

    return {
        name: {"difference": _as_json(value), "interval": interval(name, value)}
        for name, [value] in differences(np.ones((len(y), 1))).items()
    }


def _effective_counts(y: np.ndarray, unit: np.ndarray) -> dict[str, float]:
    """For each metric, the units that it rests on. A mean over classes hangs on the rarest."""
    by_class = [effective_count(unit[y == k]) for k in np.unique(y)]
    balanced = min(len(by_class) * min(by_class), effective_count(unit, 1 / np.bincount(y)[y]))
    return dict.fromkeys(METRICS, effective_count(unit)) | {
        "balanced_accuracy": balanced,
        "auroc": balanced / 2,  # an example counts for its own class, and against the others
        "auprc": balanced,
    }


def _variance_of_balanced_mean(values: np.ndarray, y: np.ndarray, unit: np.ndarray) -> float:
    sizes = np.bincount(y)[y]
    residuals = np.bincount(unit, (values - np.bincount(y, values)[y] / sizes) / sizes)
    return float(residuals @ residuals) / len(np.unique(y)) ** 2


def _bootstrap(unit: np.ndarray) -> Iterator[np.ndarray]:
    """How often each draw holds each unit, for some draws at a time: [units, draws]."""
    rng, units, step = np.random.default_rng(0), unit.max() + 1, _WEIGHTS_AT_ONCE // len(unit) + 1
    for start in range(0, BOOTSTRAP_DRAWS if units > 1 else 0, step):
        picks = rng.integers(units, size=(min(step, BOOTSTRAP_DRAWS - start), units))
        yield np.stack([np.bincount(row, minlength=units) for row in picks], 1, dtype=float)


def _variance(draws: list[np.ndarray]) -> float:
    values = np.concatenate([[], *draws])
    defined = values[~np.isnan(values)]
    return float(defined.var()) if len(defined) >= FEWEST_DRAWS else np.nan


def _as_json(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
