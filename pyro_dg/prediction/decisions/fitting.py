"""Choosing cutoffs on held-out examples, as split conformal prediction does."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pyro_dg.errors import InputError, listed, unknown_name
from pyro_dg.outcomes.labelled import Labelled
from pyro_dg.outcomes.numbers.metrics import widths
from pyro_dg.prediction.decisions.rules import Intervals, Referral, Rules, Sets, Threshold, Unit

_MORE_DATA = "train with more data or, without cross_validate, a higher val_fraction"
_ROUNDING = 1e-9
_ALIKE = 1.05
"""Of a run's wide intervals to its narrow ones."""


@dataclass(frozen=True)
class Targets:
    sensitivity: float | None = None
    specificity: float | None = None
    positive: str | int | None = None
    """The class that those two are about."""
    coverage: float | None = None
    each_class: bool = False
    """Whether the coverage is to hold within each class, and so under any prevalence."""
    refer: float | None = None
    """The share of inputs to refer, the least confident first."""

    def __post_init__(self) -> None:
        names = ("sensitivity", "specificity", "coverage", "refer")
        shares = {name: share for name in names if (share := getattr(self, name)) is not None}
        if not shares:
            raise InputError(
                "There is nothing to decide. Give --sensitivity, --specificity, --coverage or "
                "--refer."
            )
        for name, share in shares.items():
            if not 0 < share < 1:
                raise InputError(f"--{name} is {share:g}. Give a share above 0 and below 1.")
        if self.each_class and self.coverage is None:
            raise InputError("--each-class applies to prediction sets. Give --coverage too.")
        if self.positive is not None and not (self.sensitivity or self.specificity):
            raise InputError("--positive needs a target. Give --sensitivity or --specificity.")


def fit_rules(
    val: Labelled,
    targets: Targets,
    per: Unit = "input",
    final_widths: Sequence[float] | None = None,
) -> Rules:
    """`final_widths` are the run's `width_percentiles`, where `val` comes from its folds."""
    if not val.classes and (targets.sensitivity or targets.specificity or targets.each_class):
        raise InputError(
            "This run predicts numbers, and so has no sensitivity, specificity or classes. Give "
            "--coverage for intervals, or --refer."
        )
    positive = _positive(targets, val.classes)
    unit = "validation groups" if per == "group" else "validation examples"
    if per == "group" and not len(val := val.by_group(positive)):
        raise InputError(
            "The validation data has no groups of a single class. Train on data with a group "
            "column; where groups mix classes, give --positive and --sensitivity."
            if val.classes
            else "The validation data has no groups. Train on data with a group column."
        )
    if not val.classes:
        return Rules(
            intervals=_intervals(val, targets.coverage, unit) if targets.coverage else None,
            referral=_widest(val, targets.refer, unit, final_widths) if targets.refer else None,
        )
    rules = Rules()
    if positive is not None:
        rules.threshold = _threshold(val, positive, targets, unit)
    if targets.coverage:
        rules.sets = _sets(val, targets.coverage, targets.each_class, unit)
    if targets.refer:
        target = f"--refer {targets.refer:g}"
        cutoff = _reached_by(val.p.max(1), val.weights, 1 - targets.refer, target, unit)
        rules.referral = Referral(share=targets.refer, cutoff=cutoff)
    return rules


def width_percentiles(rows: Labelled) -> dict[Unit, list[float]]:
    """Of the 90% intervals. A run keeps its own, since its folds have other widths."""
    each: dict[Unit, Labelled] = {"input": rows, "group": rows.by_group()}
    return {
        unit: np.percentile(widths(own.p), range(101)).tolist() for unit, own in each.items() if own
    }


def _intervals(val: Labelled, coverage: float, unit: str) -> Intervals:
    errors = np.abs(val.y - val.p[:, 0]) / (widths(val.p) / 2)
    factor = -_reached_by(-errors, val.weights, coverage, f"A coverage of {coverage:g}", unit)
    return Intervals(coverage=coverage, factor=factor)


def _widest(val: Labelled, share: float, unit: str, final: Sequence[float] | None) -> Referral:
    cutoff = -_reached_by(-widths(val.p), val.weights, 1 - share, f"--refer {share:g}", unit)
    narrow, wide, own = np.quantile(final or widths(val.p), [0.02, 0.98, 1 - share]).tolist()
    if wide < _ALIKE * narrow:
        raise InputError(
            "This run's intervals are all about equally wide, so it cannot tell which inputs to "
            "refer. Leave out --refer."
        )
    if final:
        return Referral(share=share, cutoff=own, cutoff_of_folds=cutoff)
    return Referral(share=share, cutoff=cutoff)


def _reached_by(
    scores: np.ndarray, weights: np.ndarray, share: float, target: str, unit: str
) -> float:
    """The highest cutoff that a further score like these reaches with a probability of `share`."""
    rank = math.floor((1 - share) * (len(scores) + 1) + _ROUNDING)
    if not 1 <= rank <= len(scores):
        needed = math.ceil(max(share / (1 - share) - _ROUNDING, 1 / share - 1 + _ROUNDING))
        raise InputError(
            f"{target} needs at least {needed:,} {unit}, and the run has {len(scores):,}. "
            f"Choose a less extreme target, or {_MORE_DATA}."
        )
    order = np.argsort(scores)
    place = int(np.searchsorted(weights[order].cumsum(), rank + _ROUNDING)) - 1
    return float(scores[order[max(place, 0)]])


def _positive(targets: Targets, classes: tuple[str, ...]) -> str | None:
    if not (targets.sensitivity or targets.specificity):
        return None
    if targets.positive is None:
        raise InputError(f"Say which class is to be found: --positive, one of {listed(classes)}.")
    if str(targets.positive) not in classes:
        raise unknown_name("class", str(targets.positive), classes)
    return str(targets.positive)


def _threshold(val: Labelled, positive: str, targets: Targets, unit: str) -> Threshold:
    k = val.classes.index(positive)
    sensitivity, specificity = targets.sensitivity, targets.specificity
    members, rest = val.take(val.y == k), val.take(val.y != k)
    positives, negatives = members.p[:, k], rest.p[:, k]
    cutoffs = []
    if specificity:
        target, others = f"A specificity of {specificity:g}", f"{unit} that are not {positive!r}"
        highest_negative = np.float32(
            -_reached_by(-negatives, rest.weights, specificity, target, others)
        )
        cutoffs.append(float(np.nextafter(highest_negative, np.float32(2))))
    if sensitivity:
        target, own = f"A sensitivity of {sensitivity:g}", f"{unit} of {positive!r}"
        cutoffs.append(_reached_by(positives, members.weights, sensitivity, target, own))
    if cutoffs[0] > cutoffs[-1]:
        raise InputError(
            f"No threshold gives both: at a sensitivity of {sensitivity:g}, the specificity on "
            f"the {unit} is {np.mean(negatives < cutoffs[-1]):.3f}. Lower one, or leave it out."
        )
    cutoff = float(np.float32(np.mean(cutoffs)))
    if len(np.unique(val.p[:, k] >= cutoff)) == 1:
        raise InputError(
            f"That target is reached only by giving all {unit} the same answer. Lower it, or "
            "train a better model."
        )
    return Threshold(
        positive=positive, sensitivity=sensitivity, specificity=specificity, cutoff=cutoff
    )


def _sets(val: Labelled, coverage: float, each_class: bool, unit: str) -> Sets:
    target = f"A coverage of {coverage:g}"

    def cutoff(rows: Labelled, unit: str) -> float:
        scores = rows.p[np.arange(len(rows)), rows.y]
        return _reached_by(scores, rows.weights, coverage, target, unit)

    if each_class:
        cutoffs = {
            name: cutoff(val.take(val.y == k), f"{unit} of {name!r}")
            for k, name in enumerate(val.classes)
            if val.p[:, k].any()
        }
    else:
        cutoffs = dict.fromkeys(val.classes, cutoff(val, unit))
    # A class without a training example has a probability of 0, and so never reaches 1.
    cutoffs = dict.fromkeys(val.classes, 1.0) | cutoffs
    sets = Sets(coverage=coverage, each_class=each_class, cutoffs=cutoffs)
    if sets.members(val.p, val.classes).all():
        raise InputError(
            f"{target} is reached only by putting every class into every set. Lower it, or "
            "train a better model."
        )
    return sets
