"""Whether a run's answers are near chance."""

from collections.abc import Mapping
from typing import Any

from pyro_dg.outcomes.base import NearChance

NEAR = 0.25
"""A `skill`: for two classes, a balanced accuracy of 62.5%."""
DOUBTFUL = 0.5
"""Under this, a figure must also stand clear of guessing by its interval."""
RANKS_WELL = 0.7
"""The lower limit of an AUROC."""


def skill(accuracy: float, classes: int) -> float:
    """0 for guessing, and 1 for no mistake."""
    return (classes * accuracy - 1) / (classes - 1)


def near_chance(results: Mapping[str, Mapping[str, Any]], classes: int) -> list[NearChance]:
    """Of those splits that are. Plain accuracy would reward always giving the commonest class."""
    found = []
    for split, result in results.items():
        # A threshold may rescue a rare class. A demanding one is no fault of the model's.
        decided = at_the_threshold(result, classes)
        value, low = max(_ends(result, "balanced_accuracy"), decided or (0, 0))
        figures = f"its balanced accuracy is {value:.0%} where guessing gives {1 / classes:.0%}"
        if skill(value, classes) < NEAR:
            ranks_well = classes == 2 and not decided and _ends(result, "auroc")[1] >= RANKS_WELL
            found.append(NearChance(split, figures, ranks_well=ranks_well))
        elif skill(value, classes) < DOUBTFUL and skill(low, classes) <= 0:
            found.append(NearChance(split, figures, is_in_doubt=True))
    return found


def at_the_threshold(result: Mapping[str, Any], classes: int) -> tuple[float, float] | None:
    """The balanced accuracy and its lower limit, where a threshold decides between two classes."""
    rates = [result.get("decisions", {}).get(name) for name in ("sensitivity", "specificity")]
    if classes != 2 or not all(rate and rate["interval"] for rate in rates):
        return None
    return sum(rate["value"] for rate in rates) / 2, sum(rate["interval"][0] for rate in rates) / 2


def _ends(result: Mapping[str, Any], metric: str) -> tuple[float, float]:
    """The value and its lower limit. A single domain's figures have no intervals."""
    value = result.get(metric) or 0.0
    return value, (result.get("intervals", {}).get(metric) or [value])[0]
