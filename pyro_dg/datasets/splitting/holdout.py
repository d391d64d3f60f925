"""Random choices of examples that keep classes in proportion and groups whole."""

from itertools import pairwise

import numpy as np

from pyro_dg.datasets.examples import UNKNOWN

_MOST_TRIES = 20
_UNITS_TRIED = 2000

Unit = tuple[np.ndarray, np.ndarray]
"""The classes in a group, or in one example without a group, and how many of each."""


def hold_out(
    y: np.ndarray, groups: np.ndarray, share: float, rng: np.random.Generator
) -> np.ndarray:
    """A mask of whole groups with about `share` of each class. No class is taken entirely."""
    labelled = y != UNKNOWN
    if not share or not labelled.any():
        return np.zeros(len(y), bool)
    # Numbering by first appearance makes the choice blind to names, and to classes seen elsewhere.
    unit_of = _numbered([group or row for row, group in enumerate(groups.tolist())])
    classes = _numbered(y[labelled].tolist())
    totals = np.bincount(classes)
    pairs, counts = np.unique(unit_of[labelled] * len(totals) + classes, return_counts=True)
    owners, starts = np.unique(pairs // len(totals), return_index=True)
    of_pairs, bounds = pairs % len(totals), [*starts.tolist(), len(pairs)]
    units = [(of_pairs[start:end], counts[start:end]) for start, end in pairwise(bounds)]

    tries = int(np.clip(_UNITS_TRIED // len(units), 1, _MOST_TRIES))
    drafts = [_draft(units, totals, share, rng.permutation(len(units))) for _ in range(tries)]
    chosen, _ = min(drafts, key=lambda draft: _misfit(draft[1], totals, share))
    return np.isin(unit_of, owners[chosen])


def stratified(y: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The sorted indices of `count` examples in proportion, or of one per class if that is more."""
    ranks = ranks_in_class(y, rng)
    _, classes, sizes = np.unique(y, return_inverse=True, return_counts=True)
    priority = np.where(ranks == 0, 0.0, (ranks + 0.5) / sizes[classes])
    return np.sort(np.argsort(priority, kind="stable")[: max(count, len(sizes))])


def ranks_in_class(y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each example's place, from 0, in a random order of its class."""
    order = np.lexsort((rng.random(len(y)), y))
    ranks = np.empty(len(y), np.int64)
    ranks[order] = np.arange(len(y)) - np.searchsorted(y[order], y[order])
    return ranks


def _numbered(values: list) -> np.ndarray:
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values])


def _draft(
    units: list[Unit], totals: np.ndarray, share: float, order: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Go through the units in `order`. Returns a mask of those taken, and their count by class."""
    chosen, held = np.zeros(len(units), bool), np.zeros_like(totals)

    def take_if_spare(unit: int) -> None:
        classes, counts = units[unit]
        if not chosen[unit] and (held[classes] + counts < totals[classes]).all():
            chosen[unit] = True
            held[classes] += counts

    refused: set[bytes] = set()  # `held` only grows, so an equal unit would be refused again
    for unit in order:  # Take what lowers the squared error by class, relative to class size.
        classes, counts = units[unit]
        if (content := classes.tobytes() + counts.tobytes()) in refused:
            continue
        if counts @ ((2 * held[classes] + counts) / totals[classes] - 2 * share) < 0:
            take_if_spare(unit)
        else:
            refused.add(content)
    wanted = share * totals.sum()
    for unit in order:  # Tiny classes each round down to nothing: make up the total.
        missing = wanted - held.sum()
        if missing <= 0.5:
            break
        if units[unit][1].sum() < 2 * missing:
            take_if_spare(unit)
    if not chosen.any():  # Every unit is too large: the smallest is better than none.
        for unit in sorted(order, key=lambda unit: units[unit][1].sum()):
            take_if_spare(unit)
            if chosen[unit]:
                break
    return chosen, held


def _misfit(held: np.ndarray, totals: np.ndarray, share: float) -> tuple[int, float]:
    """Absent classes count first. Errors within a fifth of the share tie, so that seeds differ."""
    error = np.abs(held - share * totals).sum() / totals.sum()
    return int((held == 0).sum()), max(float(error), share / 5)
