"""Columns that follow the row number. Rows run along the first axis; each column gets a flag."""

import numpy as np

_NEARLY_ALL = 0.95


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
