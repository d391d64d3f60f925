"""What the inputs say of labels that are numerals: whether their order means anything."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.likeness import centred, outlines, standardized
from pyro_dg.datasets.splitting.holdout import ranks_in_class

_SAMPLE_SIZE = 3000
_MOST_LEVELS = 300
_FEWEST_LEVELS = 5
_FOLDS = 10
_RIDGE = 0.02
_CHANCE = 1e-4


class Evidence(NamedTuple):
    has_order: bool
    """The inputs tell how high a number is, though no example of that number was seen."""
    has_classes: bool
    """Each number's inputs differ from the next's at least half as much as from any other's."""


def evidence_in(examples: Examples, numbers: np.ndarray) -> Evidence:
    """`numbers` has the label of each example, all of them known."""
    rng = np.random.default_rng(0)
    levels = rng.permutation(np.unique(numbers))[:_MOST_LEVELS]
    # The rows of one person with one label are one piece of evidence.
    is_again = pd.MultiIndex.from_arrays([examples.groups, numbers]).duplicated()
    rows = np.flatnonzero(np.isin(numbers, levels) & ~(is_again & (examples.groups != "")))
    rows = np.sort(
        rows[np.argsort(ranks_in_class(numbers[rows], rng), kind="stable")][:_SAMPLE_SIZE]
    )
    sample, level = examples.take(rows), np.unique(numbers[rows], return_inverse=True)[1]
    x = standardized(np.concatenate([outlines(chunk.inputs()) for chunk in sample.in_chunks(64)]))
    x = centred(np.hstack([x, np.abs(x)]), sample.d)
    if not x.any():
        return Evidence(False, False)
    return Evidence(_has_order(x, level, sample.d), _has_classes(x, level))


def _has_order(x: np.ndarray, level: np.ndarray, domains: np.ndarray) -> bool:
    """Ridge regression of the rank, with whole levels held out."""
    from scipy.special import stdtr  # slow to import, and most labels never get here

    rank, predicted = centred(level.astype(float), domains), np.zeros(len(x))
    gram = x.T @ x + (_RIDGE * len(x) + x.shape[1]) * np.eye(x.shape[1])
    for fold in range(_FOLDS):
        out = level % _FOLDS == fold
        predicted[out] = x[out] @ np.linalg.solve(gram - x[out].T @ x[out], x[~out].T @ rank[~out])
    sizes = np.bincount(level)
    ours, theirs = (np.bincount(level, each) / np.sqrt(sizes) for each in (rank, predicted))
    r = ours @ theirs / (np.linalg.norm(ours) * np.linalg.norm(theirs) + 1e-12)
    freedom = len(sizes) - 2
    return bool(stdtr(freedom, -r * np.sqrt(freedom / (1 - r * r))) < _CHANCE)


def _has_classes(x: np.ndarray, level: np.ndarray) -> bool:
    """By the squared distances between the levels' means, less what sampling explains."""
    from scipy.special import fdtrc

    recurs = np.bincount(level)[level] > 1
    _, firsts, level, sizes = np.unique(
        level[recurs], return_index=True, return_inverse=True, return_counts=True
    )
    if len(sizes) < _FEWEST_LEVELS:
        return False
    x = x[recurs] - x[recurs].mean(0)
    deviations, freedom = centred(x, level), len(x) - len(sizes)
    means = (x - deviations)[firsts]
    errors = np.bincount(level, np.square(deviations).sum(1)) / (sizes * (sizes - 1)) + 1e-12
    weights = 1 / (1 / sizes[1:] + 1 / sizes[:-1])
    by_chance = np.average(errors[1:] + errors[:-1], weights=weights)
    to_next = np.average(np.square(np.diff(means, axis=0)).sum(1), weights=weights) - by_chance
    to_any = 2 * np.average(np.square(means).sum(1) - errors, weights=sizes)
    scatter = deviations.T @ deviations + 1e-12
    dimensions = scatter.trace() ** 2 / np.square(scatter).sum()
    chance = fdtrc(dimensions * len(sizes) / 2, dimensions * freedom, 1 + to_next / by_chance)
    return bool(chance < _CHANCE and to_next > to_any / 2)
