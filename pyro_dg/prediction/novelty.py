"""How far an input's style lies from those of the training data."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

NEIGHBOURS = 5
FEWEST_AVERAGED = 5
_DISTANCES_AT_ONCE = 2**16  # fit a processor's cache


class _Terms(NamedTuple):
    """For squared distances as one product. In float64, since those of near points cancel."""

    styles: np.ndarray
    centre: np.ndarray
    weights: Tensor
    """For a centred style, followed by 1 and by its squared length."""
    spread: float

    @classmethod
    def of(cls, styles: np.ndarray) -> Self:
        centred = styles - (centre := styles.mean(0, float))
        squares = np.square(centred).sum(1)
        weights = torch.from_numpy(np.vstack([-2 * centred.T, squares, np.ones(len(styles))]))
        return cls(styles.copy(), centre, weights, max(float(np.sqrt(squares.mean())), 1e-6))


class Novelty(nn.Module):
    styles: Tensor
    are_means: Tensor
    """False where each of the `styles` is one example's."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("styles", torch.zeros(0))
        self.register_buffer("are_means", torch.tensor(True))
        self._terms: _Terms | None = None

    def fit(self, styles: Tensor) -> None:
        """Microaggregation: each style that is kept is the mean of several similar examples."""
        # Two at least, so that they have a spread.
        parts = [cell for half in _halves(styles.cpu()) for cell in _cells(half)]
        self.styles = torch.stack([part.mean(0) for part in parts]).to(self.are_means.device)
        self.are_means.fill_(True)

    def forward(self, styles: Tensor) -> Tensor:
        """Mean distance to the nearest known styles, in units of their overall spread."""
        known = self.styles
        if styles.is_cpu:
            return torch.from_numpy(self._in_numpy(styles.detach().numpy()[0], known.numpy())[None])
        distances = torch.cdist(styles, known[None], compute_mode="donot_use_mm_for_euclid_dist")
        nearest = distances.topk(min(NEIGHBOURS, len(known)), largest=False).values
        return nearest.mean(-1) / known.var(0, correction=0).sum().sqrt().clamp(min=1e-6)

    def _in_numpy(self, styles: np.ndarray, known: np.ndarray) -> np.ndarray:
        """The same. On a CPU, `cdist` and `topk` take longer than the networks."""
        if self._terms is None or not np.array_equal(known, self._terms.styles):
            self._terms = _Terms.of(known)
        _, centre, weights, spread = self._terms
        own = np.empty((len(styles), len(weights)))
        centred = np.subtract(styles, centre, out=own[:, :-2])
        own[:, -2], own[:, -1] = 1, np.einsum("ij,ij->i", centred, centred)
        nearest = np.empty((len(own), min(NEIGHBOURS, len(known))), np.float32)
        step = _DISTANCES_AT_ONCE // len(known) + 1
        for rows in (slice(start, start + step) for start in range(0, len(own), step)):
            squared = (torch.from_numpy(own[rows]) @ weights).numpy().astype(np.float32)
            squared.sort()
            nearest[rows] = squared[:, :NEIGHBOURS]
        return np.einsum("ij->i", np.sqrt(np.abs(nearest))) / (nearest.shape[1] * spread)


def _cells(points: Tensor) -> list[Tensor]:
    """The leaves of a k-d tree."""
    if len(points) < 2 * FEWEST_AVERAGED:
        return [points]
    return [cell for half in _halves(points) for cell in _cells(half)]


def _halves(points: Tensor) -> tuple[Tensor, ...]:
    widest = points.var(0, correction=0).argmax()
    return points[points[:, widest].argsort(stable=True)].chunk(2)
