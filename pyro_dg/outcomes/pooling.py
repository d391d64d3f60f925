"""Rows that belong together, such as the cells of a patient or the windows of a recording."""

import numpy as np


class Pool:
    """Rows that agree in all `keys` form a group. Groups keep the order of their first rows."""

    def __init__(self, *keys: np.ndarray):
        numbers: dict[tuple[str, ...], int] = {}
        rows = zip(*(key.tolist() for key in keys), strict=True)
        self.group_of = np.array([numbers.setdefault(row, len(numbers)) for row in rows], int)
        _, self.firsts, self.sizes = np.unique(self.group_of, return_index=True, return_counts=True)

    def mean(self, values: np.ndarray, dtype: type = np.float32) -> np.ndarray:
        sums = np.zeros((len(self.sizes), *values.shape[1:]))
        np.add.at(sums, self.group_of, values)
        return (sums.T / self.sizes).T.astype(dtype)

    def half_or_more(self, marks: np.ndarray) -> np.ndarray:
        return self.mean(marks) >= 0.5
