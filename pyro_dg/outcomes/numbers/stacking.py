"""Weighing three predictions of a number by their held-out errors (Breiman 1996)."""

import numpy as np

_STEPS = 20
_REPLICATES = 64


def stacking_weights(errors: np.ndarray, d: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For `errors` [examples, 3]: the best convex weights, averaged over a Bayesian bootstrap.

    A fold lacks a share of the domains. With few of them, it misses a domain's level by far more
    than the final model will, so that part of the error counts less.
    """
    count = d.max() + 1
    levels = np.stack([domain_means(column, d, weights) for column in errors.T], 1)[d]
    errors = errors - levels + np.sqrt(max(count - 2, 0) / (count + 2)) * levels
    products = (errors[:, :, None] * errors[:, None, :]).reshape(len(errors), -1)
    grid = np.array([(a, b, _STEPS - a - b) for a, b in np.ndindex(_STEPS + 1, _STEPS + 1)])
    grid = grid[grid[:, 2] >= 0][::-1] / _STEPS  # a tie goes to the first prediction
    rng, best = np.random.default_rng(0), []
    for _ in range(_REPLICATES):
        drawn = weights * rng.exponential(size=count)[d] * rng.exponential(size=len(d))
        losses = np.einsum("gi,ij,gj->g", grid, (drawn @ products).reshape(3, 3), grid)
        best.append(grid[losses.argmin()])
    return np.mean(best, 0)


def domain_means(values: np.ndarray, d: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.bincount(d, weights * values) / np.bincount(d, weights)
