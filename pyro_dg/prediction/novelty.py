"""How far an input's style lies from those of the training data."""

import torch
from torch import Tensor, nn

NEIGHBOURS = 5
FEWEST_AVERAGED = 5


class Novelty(nn.Module):
    styles: Tensor
    are_means: Tensor
    """False where each of the `styles` is one example's."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("styles", torch.zeros(0))
        self.register_buffer("are_means", torch.tensor(True))

    def fit(self, styles: Tensor) -> None:
        """Microaggregation: each style that is kept is the mean of several similar examples."""
        # Two at least, so that they have a spread.
        parts = [cell for half in _halves(styles.cpu()) for cell in _cells(half)]
        self.styles = torch.stack([part.mean(0) for part in parts]).to(self.are_means.device)
        self.are_means.fill_(True)

    def forward(self, styles: Tensor) -> Tensor:
        """Mean distance to the nearest known styles, in units of their overall spread."""
        known = self.styles
        distances = torch.cdist(styles, known[None], compute_mode="donot_use_mm_for_euclid_dist")
        nearest = distances.topk(min(NEIGHBOURS, len(known)), largest=False).values
        return nearest.mean(-1) / known.var(0, correction=0).sum().sqrt().clamp(min=1e-6)


def _cells(points: Tensor) -> list[Tensor]:
    """The leaves of a k-d tree."""
    if len(points) < 2 * FEWEST_AVERAGED:
        return [points]
    return [cell for half in _halves(points) for cell in _cells(half)]


def _halves(points: Tensor) -> tuple[Tensor, ...]:
    widest = points.var(0, correction=0).argmax()
    return points[points[:, widest].argsort(stable=True)].chunk(2)
