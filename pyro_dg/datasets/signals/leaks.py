"""Channels that measure nothing, and would give the label away."""

from collections.abc import Sequence

import numpy as np

from pyro_dg.datasets.association import has_the_order_of
from pyro_dg.datasets.labels.numbers import numbers_of
from pyro_dg.datasets.signals import clocks
from pyro_dg.datasets.signals.windows import Stretch
from pyro_dg.datasets.tables import counters
from pyro_dg.datasets.tables.columns import TableSchema

_NEARLY_ALL = 0.95
_ROWS_SAMPLED = 2000
_FEWEST_CHANGES = 100
_CHANGES_OF_A_CODE = 2
"""In a stretch, on average. A code that was logged apart from the label may switch a row late."""


def leaking_channels(
    stretches: Sequence[Stretch], names: Sequence[str], draft: TableSchema
) -> dict[str, str]:
    """Each with its reason."""
    if any(stretch.labels is not None for stretch in stretches):
        return _leaking_numbers(stretches, names, draft) if draft.outcome else {}
    labels = np.unique([s.label.casefold() for s in stretches], return_inverse=True)[1]
    is_labelled = [bool(stretch.label) for stretch in stretches]
    reasons = {
        name: _reason([s.samples[channel] for s in stretches], labels, is_labelled)
        for channel, name in enumerate(names)
        if stretches
    }
    return {name: reason for name, reason in reasons.items() if reason}


def _leaking_numbers(
    stretches: Sequence[Stretch], names: Sequence[str], draft: TableSchema
) -> dict[str, str]:
    """A channel that only rises, such as the hours run, may well be what tells of the number."""
    labelled = [(s.samples, s.labels) for s in stretches if s.labels is not None]
    x, labels = (np.concatenate(each, axis=-1) for each in zip(*labelled, strict=True))
    rows = np.random.default_rng(0).permutation(np.flatnonzero(labels != ""))[:_ROWS_SAMPLED]
    numbers = numbers_of(labels[rows].tolist(), draft)
    x, numbers = x[:, rows[np.isfinite(numbers)]], numbers[np.isfinite(numbers)]
    if draft.keep_recodings or not len(numbers):
        return {}
    pairs = zip(names, x, strict=True)
    return {
        name: "the label in other words" for name, own in pairs if has_the_order_of(own, numbers)
    }


def _reason(parts: list[np.ndarray], labels: np.ndarray, is_labelled: list[bool]) -> str | None:
    """`parts` is one channel of each stretch."""
    steps = np.concatenate([np.diff(part) for part in parts])
    changes = np.count_nonzero(steps)
    if changes <= _CHANGES_OF_A_CODE * len(parts) and 10 * changes <= len(steps):
        levels = np.array([np.quantile(part, 0.5, method="lower") for part in parts])
        is_code = _tells(levels[is_labelled], labels[is_labelled])
        if is_code and _is_level(parts, levels):
            return "it changes only with the label"
    if clocks.is_counter(np.concatenate(parts)):
        return "it counts the rows"
    joined = np.cumsum(steps, dtype=np.float64)  # without the steps between the stretches
    # A gauge that seldom changes, such as a battery's, must still do so once in a stretch.
    least = _FEWEST_CHANGES if 2 * changes > len(steps) else min(_FEWEST_CHANGES, len(parts))
    if len(set(labels)) < 2 or not counters.is_monotonic(joined, min_steps=least):
        return None
    # A heating curve starts anew in each stretch. A meter's level tells when it was read.
    lows, highs = np.array([(part.min(), part.max()) for part in parts]).T
    starts_anew = np.quantile(lows, 0.75, method="higher") < np.quantile(
        highs, 0.25, method="lower"
    )
    return None if starts_anew else "it runs on like a clock"


def _is_level(parts: list[np.ndarray], levels: np.ndarray) -> bool:
    at_level = sum((part == level).sum() for part, level in zip(parts, levels, strict=True))
    return at_level >= _NEARLY_ALL * sum(map(len, parts))


def _tells(levels: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the stretches at one level nearly always share their label."""
    values, codes = np.unique(levels, return_inverse=True)
    if len(values) < 2 or len(set(labels)) < 2:
        return False
    counts = np.zeros((len(values), labels.max() + 1))
    np.add.at(counts, (codes, labels), 1)
    errors, by_chance = (len(labels) - hits for hits in (counts.max(1).sum(), counts.sum(0).max()))
    return errors <= 2 * (1 - _NEARLY_ALL) * by_chance
