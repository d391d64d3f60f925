"""Whether a mark on some examples, such as a gap in a feature, tells of their class."""

import numpy as np
from scipy.special import chdtrc

from pyro_dg.datasets.examples import UNKNOWN


def p_of_class(
    is_marked: np.ndarray, y: np.ndarray, d: np.ndarray, *, without_any_domain: bool = False
) -> float:
    """The p-value of a chi-square test that compares the examples within each domain.

    With `without_any_domain`, it is the largest that leaving out one domain gives.
    """
    is_marked, y, d = (array[y != UNKNOWN] for array in (is_marked, y, d))
    if not is_marked.any() or is_marked.all():
        return 1.0
    sites, classes = (np.unique(codes, return_inverse=True)[1] for codes in (d, y))
    surplus = surplus_in_domain(is_marked, d)
    cells = np.zeros((3, sites.max() + 1, classes.max() + 1))
    for sums, values in zip(cells, (np.ones_like(surplus), surplus, surplus**2), strict=True):
        np.add.at(sums, (sites, classes), values)
    left_out = cells if without_any_domain and sites.any() else 0
    counts, by_class, squares = cells.sum(1, keepdims=True) - left_out
    variance = np.maximum(squares.sum(1) / counts.sum(1), 1e-12)
    chi_square = (by_class**2 / np.maximum(counts, 1)).sum(1) / variance
    return float(chdtrc(classes.max(), chi_square.min())) if classes.any() else 1.0


def surplus_in_domain(is_marked: np.ndarray, d: np.ndarray) -> np.ndarray:
    """Each mark less the share of marks in its domain."""
    sites = np.unique(d, return_inverse=True)[1]
    return is_marked - (np.bincount(sites, is_marked) / np.bincount(sites))[sites]
