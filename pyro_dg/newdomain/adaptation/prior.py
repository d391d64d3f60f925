"""Learning from labelled source embeddings along which directions, and how far, domains differ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import csr_array

from pyro_dg.models.new_domain import DomainPrior

WITHIN_SHRINKAGE = 0.3
BETWEEN_SHRINKAGE = 0.5
"""How far the covariances are drawn to a multiple of the identity."""
HALF_TRUSTED_CELL = 10
DEFAULT_VARIANCE = 0.1
"""Of both effects, in units of a class's own, where there is only one source."""
LEAST_VARIANCE = 1e-3
_ALTERNATIONS = 10


@dataclass(frozen=True, eq=False)
class Cells:
    """The examples of each class in each source, for the pairs that have any."""

    of: np.ndarray
    """Each example's cell."""
    d: np.ndarray
    """Each cell's source, numbered from 0."""
    y: np.ndarray
    sizes: np.ndarray

    @classmethod
    def found(cls, y: np.ndarray, d: np.ndarray) -> Self:
        classes, d = y.max() + 1, np.unique(d, return_inverse=True)[1]
        pairs, of, sizes = np.unique(d * classes + y, return_inverse=True, return_counts=True)
        return cls(of, pairs // classes, pairs % classes, sizes)

    @property
    def weights(self) -> np.ndarray:
        return self.sizes / (self.sizes + HALF_TRUSTED_CELL)

    def effects(self, e: np.ndarray, classes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The cells' means as mu [classes] + b [sources] + c [cells]."""
        means = _averaging(self.of, np.ones(len(e)), len(self.y)) @ e
        by_class = _averaging(self.y, self.weights, classes)
        by_source = _averaging(self.d, self.weights, self.d.max() + 1)
        b = np.zeros((self.d.max() + 1, e.shape[1]))
        for _ in range(_ALTERNATIONS):
            b = by_source @ (means - (by_class @ (means - b[self.d]))[self.y])
            b -= b.mean(0)
        mu = by_class @ (means - b[self.d])
        return mu, b, means - mu[self.y] - b[self.d]


def fit_prior(e: np.ndarray, y: np.ndarray, d: np.ndarray, shares: np.ndarray) -> DomainPrior:
    """From embeddings with their classes and sources. `shares` are those to expect."""
    e, cells, classes = e.astype(np.float64), Cells.found(y, d), len(shares)
    mu, b, c = cells.effects(e, classes)
    rest = e - (mu[cells.y] + b[cells.d] + c)[cells.of]
    within = _shrunk(rest.T @ rest / max(len(e) - len(c), 1), WITHIN_SHRINKAGE)
    # The floor keeps classes without any spread, such as those of one example, in range.
    variances, axes = np.linalg.eigh(within + 1e-3 * (e.var(0).mean() + 1e-9) * np.eye(len(within)))
    basis = axes / np.sqrt(variances)
    if (sources := len(b)) == 1:
        default = np.full(e.shape[1], DEFAULT_VARIANCE)
        return DomainPrior(basis, mu @ basis, default, default, shares)
    # A new domain lies further from the sources' mean than they do themselves.
    widening = (sources + 1) / (sources - 1)
    b, c = b @ basis, c @ basis * np.sqrt(cells.weights / cells.weights.sum())[:, None]
    shared = _shrunk(widening * b.T @ b / sources, BETWEEN_SHRINKAGE)
    own = _shrunk(widening * c.T @ c * classes / max(classes - 1, 1), BETWEEN_SHRINKAGE)
    class_variance, turn = np.linalg.eigh(own)
    return DomainPrior(
        basis @ turn,
        mu @ basis @ turn,
        np.maximum((shared @ turn * turn).sum(0), LEAST_VARIANCE),
        np.maximum(class_variance, LEAST_VARIANCE),
        shares,
    )


def fit_prior_in_views(
    e: np.ndarray, y: np.ndarray, d: np.ndarray, shares: np.ndarray, sizes: Sequence[int]
) -> DomainPrior:
    """Each view of the embedding by itself, so that their distances stay apart."""
    views = np.split(e, np.cumsum(sizes)[:-1], axis=1)
    priors = [fit_prior(view, y, d, shares) for view in views]
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(prior, name) for prior in priors], -1)
        for name in ("mu", "B", "C")
    }
    basis = block_diag(*(prior.basis for prior in priors))
    return replace(priors[0], basis=basis, second_view=sum(sizes[1:]), **arrays)


def _averaging(groups: np.ndarray, weights: np.ndarray, count: int) -> csr_array:
    """The matrix that takes rows to the weighted mean of each of their groups."""
    parts = weights / np.bincount(groups, weights)[groups]
    return csr_array((parts, (groups, np.arange(len(groups)))), shape=(count, len(groups)))


def _shrunk(covariance: np.ndarray, share: float) -> np.ndarray:
    return (1 - share) * covariance + share * covariance.diagonal().mean() * np.eye(len(covariance))
