"""Whether something of the examples, such as a gap in a feature, tells of their label."""

import math

import numpy as np

from pyro_dg.datasets.examples import UNKNOWN

_MAX_LOG_CHANCE = np.log(1e-6)
_FEWEST_NUMBERS = 10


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
    return chi_square_tail(classes.max(), chi_square.min()) if classes.any() else 1.0


def chi_square_tail(freedom: int, chi_square: float) -> float:
    """SciPy's `chdtrc` as a finite sum. Its import would be an eighth of `pyro-dg data`."""
    if (half := chi_square / 2) <= 0:
        return 1.0
    first = freedom % 2 / 2
    powers = np.arange(first, freedom / 2 - 0.5)
    log_factorials = math.lgamma(first + 1) + np.log(np.maximum(powers, 1)).cumsum()
    terms = np.exp(powers * math.log(half) - half - log_factorials)
    return float(terms.sum() + (math.erfc(math.sqrt(half)) if first else 0))


def surplus_in_domain(is_marked: np.ndarray, d: np.ndarray) -> np.ndarray:
    """Each mark less the share of marks in its domain."""
    sites = np.unique(d, return_inverse=True)[1]
    return is_marked - (np.bincount(sites, is_marked) / np.bincount(sites))[sites]


def has_the_order_of(x: np.ndarray, numbers: np.ndarray, *, is_text: bool = False) -> bool:
    """Whether `x` rises or falls with the numbers, without exception or chance.

    The codes of text may be put in any order. A measurement may well set a few numbers apart, and
    so counts only if those fix it.
    """
    x, y = (np.unique(each, return_inverse=True)[1] for each in (x, numbers))
    if is_text:
        x = np.argsort(np.argsort(np.bincount(x, y) / np.bincount(x)))[x]
    y, x = np.divmod(np.unique(y * len(x) + x), len(x))
    if y[-1] + 1 < min(_FEWEST_NUMBERS, len(y)):
        return False
    if not any((np.diff(own[np.lexsort((own, y))]) >= 0).all() for own in (x, -x)):
        return False
    from scipy.special import gammaln  # slow to import, and seldom reached

    ties = max(gammaln(np.bincount(codes) + 1).sum() for codes in (x, y))
    orders = gammaln(x.max() + 2) if is_text else np.log(2)
    return bool(ties + orders - gammaln(len(x) + 1) < _MAX_LOG_CHANCE)
