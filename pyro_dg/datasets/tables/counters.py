"""Columns that follow the row number. Rows run along the first axis."""

import numpy as np

from pyro_dg.datasets.association import p_of_class

_NEARLY_ALL = 0.95
_MIN_RUN = 25
_MOST_RUNS = 10
_MIN_EXPECTED_TIES = 10
_LONGEST_BRIEF_STRETCH = 3
_TELLING_LEVEL = 1e-3


def is_counter(values: np.ndarray, *, min_rows: int, exact: bool = True) -> np.ndarray:
    """Whether a column rises by 1 in every row, which a sorted measurement hardly ever does.

    Unless `exact`, any constant step will do, with a few exceptions: a recording's sample clock.
    """
    if len(values) < min_rows:
        return np.zeros(values.shape[1:], bool)
    steps = np.diff(values, axis=0)
    if exact:
        return (steps == 1).all(axis=0)
    median = np.median(steps, axis=0)
    return (median > 0) & (np.isclose(steps, median, rtol=0.01, atol=0).mean(axis=0) > _NEARLY_ALL)


def is_monotonic(values: np.ndarray, *, min_steps: int = 1) -> np.ndarray:
    """Whether nearly all changes have one sign. So do those of a sorted measurement."""
    steps = np.diff(values.astype(float), axis=0)
    up, down = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
    most = np.maximum(up, down)
    return (most > _NEARLY_ALL * (up + down)) & (most >= min_steps)


def may_number_rows(values: np.ndarray, domains: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A quick look at a table's first rows, for the columns that are worth `numbers_rows`."""
    values = values.astype(float)
    steps = np.diff(values, axis=0)
    up, down = (steps > 0).sum(0), (steps < 0).sum(0)
    blocks = (domains * (labels.max() + 2) + labels)[:, None]
    ties = np.diff(np.sort(values + blocks / (np.ptp(blocks) + 1), axis=0), axis=0) == 0
    is_whole = ~(values % 1 > 0).any(0)
    return is_whole & (
        (np.maximum(up, down) > 0.9 * (up + down)) | (ties.sum(0) < 0.05 * len(ties))
    )


def numbers_rows(values: np.ndarray, domains: np.ndarray, labels: np.ndarray) -> bool:
    """Whether one column is a row number, though rows were since sorted, dropped or joined."""
    is_filled = ~np.isnan(values)
    values, domains, labels = values[is_filled].astype(float), domains[is_filled], labels[is_filled]
    if len(values) < _MIN_RUN or (values % 1).any() or np.ptp(values) >= 2**53:
        return False
    numbers = (values - values.min()).astype(np.int64)
    numbers //= max(np.gcd.reduce(numbers), 1)
    blocks = _counted_blocks(numbers, domains, labels)
    return blocks is not None and not _is_like_a_dose(numbers, blocks, domains, labels)


def _counted_blocks(
    numbers: np.ndarray, domains: np.ndarray, labels: np.ndarray
) -> np.ndarray | None:
    """For each row, the block within which the numbers count. None if they do not."""
    for steps in (np.diff(numbers), -np.diff(numbers)):
        if _rises_in_runs(steps, labels):
            return np.append(0, steps < 0).cumsum()
    within = (np.zeros_like(domains), domains, labels, domains * (labels.max() + 2) + labels)
    return next((blocks for blocks in within if _never_ties(numbers, blocks)), None)


def _is_like_a_dose(
    numbers: np.ndarray, blocks: np.ndarray, domains: np.ndarray, labels: np.ndarray
) -> bool:
    """Whether numbers recur, and the class shifts gradually along them.

    Along a row number, the classes lie in long stretches if they were sorted, or else at random.
    """
    if 2 * len(np.unique(numbers)) > len(numbers):
        return False
    order = np.lexsort((np.random.default_rng(0).random(len(numbers)), numbers, blocks))
    stretches = np.diff(np.flatnonzero(np.r_[1, np.diff(labels[order]), 1]))
    low, high = np.quantile(numbers, [1 / 3, 2 / 3])
    return bool(np.median(stretches) <= _LONGEST_BRIEF_STRETCH) and any(
        p_of_class(third, labels, domains) < _TELLING_LEVEL
        for third in (numbers < low, numbers > high)
    )


def _rises_in_runs(steps: np.ndarray, labels: np.ndarray) -> bool:
    """By 1 in long runs, which the hour of the day does not; or throughout a sorted file."""
    if len(set(np.diff(np.flatnonzero(steps)))) == 1:  # each number has as many rows
        steps, labels = steps[steps != 0], labels[np.append(True, steps != 0)]
    runs = (steps <= 0).sum() + 1
    if (steps == 1).mean() > 0.9 and runs <= min(_MOST_RUNS, (len(steps) + 1) / _MIN_RUN):
        return True
    is_sorted_by_label = np.count_nonzero(np.diff(labels)) < len(np.unique(labels)) > 1
    return bool(is_sorted_by_label and runs == 1 and len(steps) >= _MIN_RUN)


def _never_ties(numbers: np.ndarray, blocks: np.ndarray) -> bool:
    """Whether numbers lie so close that measurements would often be equal, and yet are not."""
    order = np.lexsort((numbers, blocks))
    numbers, is_new_block = numbers[order], np.diff(blocks[order]) != 0
    starts = np.flatnonzero(np.append(True, is_new_block))
    sizes = np.diff(starts, append=len(numbers))
    spans = 2 * (numbers[starts + 3 * sizes // 4] - numbers[starts + sizes // 4]) + 1
    expected = (sizes - 1 + spans * np.expm1(-(sizes - 1) / spans)).sum()
    ties = ((np.diff(numbers) == 0) & ~is_new_block).sum()
    return sizes.mean() >= _MIN_RUN and expected >= _MIN_EXPECTED_TIES and ties < expected / 20
