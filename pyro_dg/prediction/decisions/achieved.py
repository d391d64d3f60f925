"""What decisions achieve on labelled examples."""

from typing import Any

import numpy as np

from pyro_dg.outcomes.intervals import independent_units, rate_with_interval
from pyro_dg.outcomes.labelled import Labelled
from pyro_dg.prediction.decisions.rules import Rules


def achieved_by(labelled: Labelled, rules: Rules) -> dict[str, dict[str, Any]]:
    """For each figure, its `value`, `interval` and `target`, and the values `by_domain`."""
    y, p, classes = labelled.y, labelled.p, labelled.classes
    everyone, unit = np.ones(len(y), bool), independent_units(labelled.groups)
    is_right = rules.calls(p, classes) == y
    figures: dict[str, dict[str, Any]] = {}

    def add(name: str, values: np.ndarray, among: np.ndarray, target: float | None = None) -> None:
        # A set's size is no rate, but has bounds as one has.
        low, span = (0, 1) if values.dtype == bool else (1, max(int(values.max()) - 1, 1))
        rate, ends = rate_with_interval((values[among] - low) / span, unit[among])
        names, domain = np.unique(labelled.domains[among], return_inverse=True)
        means = np.bincount(domain, values[among]) / np.bincount(domain)
        figures[name] = {
            "n": int(among.sum()),
            "value": None if rate is None else low + span * rate,
            "interval": ends and [low + span * end for end in ends],
            "target": target,
            "by_domain": {d: m for d, m in zip(names.tolist(), means.tolist(), strict=True) if d},
        }

    if threshold := rules.threshold:
        k = classes.index(threshold.positive)
        is_called = threshold.calls(p, classes) == k
        add("sensitivity", is_called, y == k, threshold.sensitivity)
        add("specificity", ~is_called, y != k, threshold.specificity)
    if sets := rules.sets:
        members = sets.members(p, classes)
        add("coverage", members[np.arange(len(y)), y], everyone, sets.coverage)
        add("set_size", members.sum(1), everyone)
    if (is_referred := rules.refers(p, classes)) is not None:
        add("referred", is_referred, everyone, rules.referral.share if rules.referral else None)
        add("accuracy_of_the_rest", is_right, ~is_referred)
    return figures
