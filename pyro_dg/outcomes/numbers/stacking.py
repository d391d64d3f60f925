"""Weighing three predictions of a number by their held-out errors (Breiman 1996)."""

import numpy as np

_STEPS = 20
_REPLICATES = 64


def stacking_weights(
    errors: np.ndarray, d: np.ndarray, folds: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """For `errors` [examples, 3]: the best convex weights, averaged over a Bayesian bootstrap.

    The first row is for a new domain, and the second for one whose level is known. With few
    domains, a fold misses a new one's level by more than the final model will, so that counts less.
    """
    count, cells = d.max() + 1, np.unique(np.c_[d, folds], axis=0, return_inverse=True)[1].ravel()
    levels = np.stack([domain_means(column, cells, weights) for column in errors.T], 1)[cells]
    parts = (errors - levels + share * levels for share in ((count - 1) / (count + 1), 0))
    return np.stack([_bagged(own, d, weights) for own in parts])


def _bagged(errors: np.ndarray, d: np.ndarray, weights: np.ndarray) -> np.ndarray:
    products = (errors[:, :, None] * errors[:, None, :]).reshape(len(errors), -1)
    grid = np.array([(a, b, _STEPS - a - b) for a, b in np.ndindex(_STEPS + 1, _STEPS + 1)])
    grid = grid[grid[:, 2] >= 0][::-1] / _STEPS  # a tie goes to the first prediction
    rng, best = np.random.default_rng(0), []
    for _ in range(_REPLICATES):
        drawn = weights * rng.exponential(size=d.max() + 1)[d] * rng.exponential(size=len(d))
        losses = np.einsum("gi,ij,gj->g", grid, (drawn @ products).reshape(3, 3), grid)
        best.append(grid[losses.argmin()])
    return np.mean(best, 0)


def domain_means(values: np.ndarray, d: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.bincount(d, weights * values) / np.bincount(d, weights)
