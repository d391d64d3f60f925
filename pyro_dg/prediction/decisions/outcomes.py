"""What decisions achieve on labelled examples."""

from typing import Any

import numpy as np

from pyro_dg.prediction.decisions.rules import Rules
from pyro_dg.prediction.labelled import Labelled
from pyro_dg.prediction.metrics import mean_with_interval

REFERRED_SHARES = (0.0, 0.05, 0.1, 0.2, 0.3, 0.5)


def accuracy_of_the_rest(is_right: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """Entry k is the accuracy after the k examples of the least `trust` were referred."""
    _, level, ties = np.unique(trust, return_inverse=True, return_counts=True)
    # Tied examples share their mean, so that their order does not matter.
    in_order = np.repeat(np.bincount(level, is_right) / ties, ties)
    return (in_order[::-1].cumsum() / np.arange(1, len(trust) + 1))[::-1]


def referral_curve(labelled: Labelled) -> list[dict[str, float]]:
    rest = accuracy_of_the_rest(labelled.is_right, labelled.p.max(1))
    return [
        {"referred": share, "accuracy": float(rest[int(share * len(rest))])}
        for share in REFERRED_SHARES
    ]


def outcomes(labelled: Labelled, rules: Rules) -> dict[str, dict[str, Any]]:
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
