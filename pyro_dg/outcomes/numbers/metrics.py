"""How well numbers are predicted. `p` has the columns value, lower, upper and df."""

from typing import Any

import numpy as np

from pyro_dg.datasets.examples import indices_by

METRICS = ("rmse", "mae", "r2", "bias", "coverage", "width")


def overall_metrics(y: np.ndarray, p: np.ndarray) -> dict[str, Any]:
    """`r2` is None where the outcome does not vary."""
    value, lower, upper, _ = p.T
    errors = value - y
    squared = float(np.square(errors).mean())
    return {
        "n": len(y),
        "rmse": squared**0.5,
        "mae": float(np.abs(errors).mean()),
        "r2": 1 - squared / float(y.var()) if np.ptp(y) else None,
        "bias": float(errors.mean()),
        "coverage": float(((lower <= y) & (y <= upper)).mean()),
        "width": float((upper - lower).mean()),
    }


def measure(y: np.ndarray, p: np.ndarray, domains: np.ndarray) -> dict[str, Any]:
    """The metrics, overall and under `by_domain`. `domains` holds names, "" if unknown."""
    by_domain = {str(domains[r[0]]): overall_metrics(y[r], p[r]) for r in indices_by(domains)}
    by_domain.pop("", None)
    return overall_metrics(y, p) | {"by_domain": by_domain}
