"""What decisions achieve on labelled examples."""

from typing import Any

import numpy as np

from pyro_dg.outcomes.intervals import independent_units, mean_with_interval, rate_with_interval
from pyro_dg.outcomes.labelled import Labelled
from pyro_dg.outcomes.numbers import metrics
from pyro_dg.prediction.decisions.rules import Rules


def achieved_by(labelled: Labelled, rules: Rules) -> dict[str, dict[str, Any]]:
    """For each figure, its `value`, `interval` and `target`, and the values `by_domain`."""
    y, p, classes = labelled.y, labelled.p, labelled.classes
    everyone = np.ones(len(y), bool)
    figures: dict[str, dict[str, Any]] = {}

    def add(name: str, values: np.ndarray, among: np.ndarray, target: float | None = None) -> None:
        figures[name] = _mean(values[among], labelled.take(among)) | {"target": target}

    if threshold := rules.threshold:
        k = classes.index(threshold.positive)
        is_called = threshold.calls(p, classes) == k
        add("sensitivity", is_called, y == k, threshold.sensitivity)
        add("specificity", ~is_called, y != k, threshold.specificity)
    if sets := rules.sets:
        members = sets.members(p, classes)
        add("coverage", members[np.arange(len(y)), y], everyone, sets.coverage)
        add("set_size", members.sum(1), everyone)
    if intervals := rules.intervals:
        lower, upper = intervals.ends(p).T
        add("coverage", (lower <= y) & (y <= upper), everyone, intervals.coverage)
        add("width", upper - lower, everyone)
    if (is_referred := rules.refers(p, classes)) is not None:
        if labelled.is_flagged is not None:
            is_referred |= labelled.is_flagged
        add("referred", is_referred, everyone, rules.referral.share if rules.referral else None)
        if classes:
            add("accuracy_of_the_rest", rules.calls(p, classes) == y, ~is_referred)
        else:
            figures["rmse_of_the_rest"] = _rmse(labelled.take(~is_referred)) | {"target": None}
    return figures


def _mean(values: np.ndarray, rows: Labelled) -> dict[str, Any]:
    if values.dtype == float:
        mean, ends = mean_with_interval(values, rows.groups)
        ends = ends and [max(end, 0.0) for end in ends]  # of a width
    else:  # a set's size is no rate, but has bounds as one has
        low, span = (0, 1) if values.dtype == bool else (1, max(int(values.max()) - 1, 1))
        rate, ends = rate_with_interval((values - low) / span, independent_units(rows.groups))
        mean = None if rate is None else low + span * rate
        ends = ends and [low + span * end for end in ends]
    names, domain = np.unique(rows.domains, return_inverse=True)
    means = np.bincount(domain, values) / np.bincount(domain)
    by_domain = {d: m for d, m in zip(names.tolist(), means.tolist(), strict=True) if d}
    return {"n": len(rows), "value": mean, "interval": ends, "by_domain": by_domain}


def _rmse(rows: Labelled) -> dict[str, Any]:
    rmse, interval = metrics.rmse_with_interval(rows.y, rows.p, rows.groups)
    squared = _mean(np.square(rows.p[:, 0] - rows.y), rows)["by_domain"]
    by_domain = {domain: own**0.5 for domain, own in squared.items()}
    return {"n": len(rows), "value": rmse, "interval": interval, "by_domain": by_domain}
