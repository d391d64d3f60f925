"""What decisions achieve on labelled examples."""

from typing import Any

import numpy as np

from pyro_dg.outcomes.classes.metrics import mean_with_interval
from pyro_dg.outcomes.labelled import Labelled
from pyro_dg.prediction.decisions.rules import Rules


def achieved_by(labelled: Labelled, rules: Rules) -> dict[str, dict[str, Any]]:
    """For each figure, its `value`, `interval` and `target`, and the values `by_domain`."""
    y, p, classes = labelled.y, labelled.p, labelled.classes
    everyone = np.ones(len(y), bool)
    is_right = rules.calls(p, classes) == y
    figures: dict[str, dict[str, Any]] = {}

    def add(name: str, values: np.ndarray, among: np.ndarray, target: float | None = None) -> None:
        value, interval = mean_with_interval(values[among], labelled.groups[among])
        names, domain = np.unique(labelled.domains[among], return_inverse=True)
        means = np.bincount(domain, values[among]) / np.bincount(domain)
        figures[name] = {
            "n": int(among.sum()),
            "value": value,
            "interval": interval,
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
