"""Inputs as values that a person can name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True, eq=False)
class Traits:
    names: Sequence[str]
    values: np.ndarray
    """[examples, traits], with NaN for a gap. A category is its place in `levels`."""
    levels: Mapping[int, Sequence[str]] = field(default_factory=dict)
    """The categories of each trait that has some, by its place."""

    def readable(self, trait: int, value: float) -> float | str | None:
        """A value as the user wrote it, and None for a gap."""
        if not np.isfinite(value):
            return None
        if trait in self.levels:
            return self.levels[trait][int(value)]
        return float(str(self.values.dtype.type(value)))  # 0.1, and not 0.10000000149


def in_words(value: float | str | None) -> str:
    if value is None:
        return "missing"
    return value if isinstance(value, str) else f"{value:.12g}"
