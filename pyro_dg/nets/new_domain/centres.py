"""Where a new domain's classes lie, given each input's responsibilities. All of it is exact.

The dimensions are: d domains, h hypotheses, v views, n inputs, k classes and e of the embedding.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

_LEAST_REMAINDER = 0.02


class Effects(NamedTuple):
    """The posterior of b, and that of each c given b: N(c + slope * (b' - b), c_variance)."""

    b: Tensor
    b_variance: Tensor
    c: Tensor
    c_variance: Tensor
    c_slope: Tensor

    @property
    def variance(self) -> Tensor:
        """Of b + c."""
        return self.c_variance + (1 + self.c_slope).square() * self.b_variance


def effects_given(counts: Tensor, sums: Tensor, B: Tensor, C: Tensor) -> Effects:
    """From each class's count [..., k, 1] and its summed e - mu [..., k, e]. b has one class."""
    shrinkage = 1 / (1 + counts * C)  # the share of c's prior variance that remains
    b_variance = B / (1 + B * (counts * shrinkage).sum(-2, keepdim=True))
    b = b_variance * (sums * shrinkage).sum(-2, keepdim=True)
    c_variance = C * shrinkage
    return Effects(b, b_variance, c_variance * (sums - counts * b), c_variance, shrinkage - 1)


@dataclass(frozen=True)
class Centres:
    """The classes' centres under several hypotheses, each a prior and some responsibilities."""

    means: Tensor
    """[d, h, k, e]."""
    variances: Tensor
    """[d, h, v, k]: a centre's uncertainty, as the mean over a view's dimensions."""
    views: Tensor
    """[d, v, e]: 1 for the dimensions of each view."""

    @classmethod
    def fitted(
        cls, e: Tensor, counts: Tensor, mu: Tensor, views: Tensor, B: Tensor, C: Tensor
    ) -> "Centres":
        """`counts` [d, h or 1, k, n] are weighted responsibilities. B and C are [d, h, 1, e]."""
        totals = counts.sum(-1, keepdim=True)
        sums = (counts.flatten(1, 2) @ e).unflatten(1, counts.shape[1:3]) - totals * mu[:, None]
        effects = effects_given(totals, sums, B, C)
        averaging = views / views.sum(-1, keepdim=True)
        variances = torch.einsum("dhke,dve->dhvk", effects.variance, averaging)
        return cls(mu[:, None] + effects.b + effects.c, variances, views)

    def distances(self, e: Tensor, lengths: Tensor, counts: Tensor | None = None) -> Tensor:
        """[d, h, v, k, n]: twice the negative log of each input's predictive density.

        `lengths` are from `lengths_of`. With the `counts` that the centres were fitted to, each
        input is left out of its own.
        """
        means = self.means[:, :, None] * self.views[:, None, :, None]
        products = (means.flatten(1, 3) @ e.mT).unflatten(1, means.shape[1:4])
        own_lengths = means.square().sum(-1, keepdim=True)
        squares = (lengths[:, None, :, None] - 2 * products + own_lengths).clamp(min=0)
        variances = self.variances[..., None]
        if counts is not None:
            remainder = (1 - counts[:, :, None] * variances).clamp(min=_LEAST_REMAINDER)
            squares, variances = squares / remainder.square(), variances / remainder
        dimensions = self.views.sum(-1)[:, None, :, None, None]
        return squares / (total := 1 + variances) + dimensions * total.log()


def lengths_of(e: Tensor, views: Tensor) -> Tensor:
    """[d, v, n]: each input's squared length in each view."""
    return views @ e.square().mT


def gaps(means: Tensor, views: Tensor) -> Tensor:
    """[d, v, k, k]: the squared distances among centres [d, k, e], in each view."""
    masked = means[:, None] * views[:, :, None]
    lengths = masked.square().sum(-1, keepdim=True)
    return (lengths + lengths.mT - 2 * masked @ masked.mT).clamp(min=0)
