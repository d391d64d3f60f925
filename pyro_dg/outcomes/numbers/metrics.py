"""How well numbers are predicted. `p` has the columns value, lower, upper and df."""

import math
from typing import Any

import numpy as np

from pyro_dg.datasets.examples import indices_by
from pyro_dg.outcomes.intervals import (
    Estimate,
    independent_units,
    mean_with_interval,
    rate_with_interval,
)
from pyro_dg.outcomes.referral import mean_of_the_rest

METRICS = ("rmse", "mae", "r2", "bias", "coverage", "width")
IN_UNITS = ("rmse", "mae", "bias", "width")
"""Those that have the outcome's units."""
COVERAGE = 0.9
"""What the intervals are meant to have."""
_MOST_LOG_FACTOR = 10


def widths(p: np.ndarray) -> np.ndarray:
    return p[:, 2] - p[:, 1]


def is_covered(y: np.ndarray, p: np.ndarray) -> np.ndarray:
    return (p[:, 1] <= y) & (y <= p[:, 2])


def rmse_of_the_rest(y: np.ndarray, p: np.ndarray) -> np.ndarray:
    """Entry k is the RMSE without the k widest intervals."""
    return np.sqrt(mean_of_the_rest(np.square(p[:, 0] - y), -widths(p)))


def overall_metrics(y: np.ndarray, p: np.ndarray) -> dict[str, Any]:
    """`r2` is None where the outcome does not vary, and the last two without any intervals."""
    errors, width = p[:, 0] - y, float(widths(p).mean())
    squared, has_intervals = float(np.square(errors).mean()), not math.isnan(width)
    return {
        "n": len(y),
        "rmse": squared**0.5,
        "mae": float(np.abs(errors).mean()),
        "r2": 1 - squared / float(y.var()) if np.ptp(y) else None,
        "bias": float(errors.mean()),
        "coverage": float(is_covered(y, p).mean()) if has_intervals else None,
        "width": width if has_intervals else None,
    }


def measure(y: np.ndarray, p: np.ndarray, domains: np.ndarray, centre: float) -> dict[str, Any]:
    """The metrics, overall and under `by_domain`. `domains` holds names, "" if unknown.

    `rmse_of_the_mean` is that of always giving `centre`, the mean of the training examples.
    """

    def of(rows: np.ndarray | slice) -> dict[str, Any]:
        of_the_mean = float(np.square(y[rows] - centre).mean()) ** 0.5
        return overall_metrics(y[rows], p[rows]) | {"rmse_of_the_mean": of_the_mean}

    by_domain = {str(domains[rows[0]]): of(rows) for rows in indices_by(domains)}
    by_domain.pop("", None)
    return of(slice(None)) | {"by_domain": by_domain}


def intervals(y: np.ndarray, p: np.ndarray, groups: np.ndarray) -> dict[str, list[float] | None]:
    """95%, with a group as one unit. What cannot be negative gets its interval on the log scale."""
    figures = overall_metrics(y, p)
    found: dict[str, list[float] | None] = dict.fromkeys(METRICS)
    for name, influence in _influences(y, p).items():
        if (margin := _margin(influence, groups)) is None:
            continue
        if name == "bias":
            found[name] = [figures[name] - margin, figures[name] + margin]
        elif name == "r2":
            found[name] = [1 - end for end in reversed(_around(1 - figures[name], margin))]
        else:
            found[name] = _around(figures[name], margin)
    return found | {"coverage": rate_with_interval(is_covered(y, p), independent_units(groups))[1]}


def rmse_with_interval(y: np.ndarray, p: np.ndarray, groups: np.ndarray) -> Estimate:
    if not len(y):
        return None, None
    return overall_metrics(y, p)["rmse"], intervals(y, p, groups)["rmse"]


def paired_differences(
    y: np.ndarray, p: np.ndarray, baseline: np.ndarray, groups: np.ndarray
) -> dict[str, dict[str, Any]]:
    """Each metric of `p` minus that of `baseline`."""
    (ours, mine), (theirs, others) = (
        (overall_metrics(y, q), _influences(y, q)) for q in (p, baseline)
    )
    found = {name: {"difference": None, "interval": None} for name in METRICS}
    for name in mine:
        gain, margin = ours[name] - theirs[name], _margin(mine[name] - others[name], groups)
        ends: Any = None if margin is None else [gain - margin, gain + margin]
        found[name] = {"difference": gain, "interval": ends}
    return found


def _influences(y: np.ndarray, p: np.ndarray) -> dict[str, np.ndarray]:
    """The delta method: each metric has the standard error of the mean of these values."""
    errors, spread = p[:, 0] - y, np.square(y - y.mean())
    squared = np.square(errors)
    found = {
        "rmse": squared / (2 * np.sqrt(squared.mean()) or 1),
        "mae": np.abs(errors),
        "bias": errors,
        "coverage": is_covered(y, p).astype(float),
        "width": widths(p),
    }
    if np.ptp(y):
        found["r2"] = (squared.mean() * spread / spread.mean() - squared) / spread.mean()
    return found


def _margin(influence: np.ndarray, groups: np.ndarray) -> float | None:
    _, ends = mean_with_interval(influence, groups)
    return (ends[1] - ends[0]) / 2 if ends else None


def _around(size: float, margin: float) -> list[float]:
    factor = math.exp(min(margin / size, _MOST_LOG_FACTOR)) if size > 0 else 1.0
    return [size / factor, size * factor]
