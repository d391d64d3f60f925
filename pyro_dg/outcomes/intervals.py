"""95% intervals and standard errors, where only whole groups of examples are independent."""

import numpy as np
from scipy.special import betaincinv, stdtrit

_TAIL = 0.025

Estimate = tuple[float | None, list[float] | None]
"""A value and its interval. None stands for what is undefined."""


def independent_units(groups: np.ndarray) -> np.ndarray:
    """A number for each group. An example without a group is one of its own."""
    _, unit = np.unique(groups, return_inverse=True)
    alone = groups == ""
    unit[alone] = len(groups) + np.arange(alone.sum())
    return np.unique(unit, return_inverse=True)[1]


def effective_count(unit: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Kish's: how many units of one size would give as steady a mean as these do."""
    sizes = np.bincount(unit, weights)
    return float(sizes.sum() ** 2 / (sizes @ sizes)) if len(unit) else 0.0


def rate_with_interval(hits: np.ndarray, unit: np.ndarray) -> Estimate:
    """The mean of `hits`, which lie between 0 and 1. `unit` is as from `independent_units`."""
    if not len(hits):
        return None, None
    rate = float(hits.mean(dtype=float))
    residuals = np.bincount(unit, hits - rate) / len(hits)
    return rate, bounded_interval(rate, float(residuals @ residuals), effective_count(unit))


def bounded_interval(value: float, variance: float, units: float) -> list[float] | None:
    """For a figure between 0 and 1, of which one independent unit decides a share of 1 / `units`.

    A few units may all miss a kind that fails, and then their variance says nothing of it. So each
    limit imagines one more unit, at 0 for the lower and at 1 for the upper. For a rate of single
    examples, or of like groups that are wholly right or wrong, this is Clopper-Pearson's interval.
    """
    if np.isnan(value + variance):
        return None
    return [_lower_limit(value, variance, units), 1 - _lower_limit(1 - value, variance, units)]


def _lower_limit(value: float, variance: float, units: float) -> float:
    """Gaffke's (2005), with his Dirichlet-weighted mean taken as a Beta of the same moments."""
    if value < 1e-12:
        return 0.0
    kept = units / (units + 1)
    mean = kept * value
    among_units = kept * (min(units * variance, value * (1 - value)) + value**2 / (units + 1))
    concentration = (units + 2) * mean * (1 - mean) / among_units - 1
    return float(betaincinv(mean * concentration, (1 - mean) * concentration, _TAIL))


def mean_with_interval(values: np.ndarray, groups: np.ndarray) -> Estimate:
    """Student's interval, for values that have no bounds."""
    if not len(values):
        return None, None
    mean, error = float(values.mean(dtype=float)), standard_error(values, groups)
    if error is None:
        return mean, None
    half = float(stdtrit(independent_units(groups).max(), 1 - _TAIL)) * error
    return mean, [mean - half, mean + half]


def standard_error(values: np.ndarray, groups: np.ndarray) -> float | None:
    """Of the mean."""
    sums = np.bincount(independent_units(groups), values - values.mean(dtype=float))
    units = len(sums)
    return float(np.sqrt(sums @ sums * units / (units - 1)) / len(values)) if units > 1 else None


def crossed_interval(values: np.ndarray, groups: np.ndarray) -> Estimate:
    """Student's interval for the mean of `values` [seed, example], where both are a sample.

    The two variances add, with Satterthwaite's degrees of freedom. Each holds what seeds and
    examples do together, so the interval errs on the wide side.
    """
    if not np.isfinite(values).all():
        return None, None
    if len(values) == 1:
        return mean_with_interval(values[0], groups)
    mean, error = float(values.mean()), standard_error(values.mean(0), groups)
    if error is None:
        return mean, None
    variances = np.array([error**2, values.mean(1).var(ddof=1) / len(values)])
    if not variances.any():
        return mean, [mean, mean]
    each = [independent_units(groups).max(), len(values) - 1]
    freedom = variances.sum() ** 2 / (variances**2 / each).sum()
    half = float(stdtrit(freedom, 1 - _TAIL) * np.sqrt(variances.sum()))
    return mean, [mean - half, mean + half]
