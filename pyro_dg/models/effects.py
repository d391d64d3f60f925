"""The model of a new domain, where the outcome is a number."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pyro
import pyro.distributions as dist
import torch
from pydantic import BaseModel
from torch import Tensor, nn

SPREAD_DEVIATION = 0.7
"""Of the logarithm of `spread`. It lets a domain lie much further out than any source."""


def design_of(value: Tensor, e: Tensor) -> Tensor:
    """[1, f(x), e(x)]"""
    return torch.cat([torch.ones_like(value).unsqueeze(-1), value.unsqueeze(-1), e], -1)


class EffectsPrior(BaseModel):
    """What held-out sources have shown. All is in standard deviations of the outcome."""

    scales: list[float]
    """Of the intercept, the slope on the prediction, and the slopes on each view of `e`."""
    noise: list[float]
    """Its squared scale: a constant, and a multiple of the plain run's."""
    df: float
    noise_deviation: float = 0.4
    """Of the logarithm of a domain's `noise`."""
    centring: float = 0.0
    """The share of a domain's mean prediction that is an error."""
    centring_deviation: float = 0.0
    needs_no_labels: bool = False
    """Whether taking that off has by itself beaten the plain run."""
    between: float = 1.0
    within: float = 1.0
    """The variances of the predictions between and within domains."""


@dataclass(frozen=True, eq=False)
class EffectsBatch:
    """The inputs of one domain, as the plain run sees them."""

    value: Tensor
    scale: Tensor
    e: Tensor
    y: Tensor
    """NaN where unknown."""
    weights: Tensor
    """1, and less for the inputs from before a drift."""

    @cached_property
    def design(self) -> Tensor:
        return design_of(self.value, self.e)


class EffectsModel(nn.Module):
    """A new domain departs linearly from the run's prediction f(x).

    spread ~ LogNormal                 how far this domain lies, against the sources
    noise ~ LogNormal                  how noisy it is
    u ~ Normal(0, spread * scales)     an intercept, a slope on f(x), and slopes on the embedding
    for each input:
        y ~ StudentT(df, f(x) + u . [1, f(x), e(x)], noise * sigma(x))
    """

    def __init__(self, prior: EffectsPrior, view_sizes: Sequence[int], distance: float = 1.0):
        """`distance` is how far the inputs lie, as a multiple of the sources' own spread."""
        super().__init__()
        self.prior, sizes = prior, torch.tensor([1, 1, *view_sizes])
        self.scales = distance * _double(prior.scales[: len(sizes)]).repeat_interleave(sizes)
        # Each has a mean square of 1.
        self.spread = dist.LogNormal(_double(-(SPREAD_DEVIATION**2)), SPREAD_DEVIATION)
        self.noise = dist.LogNormal(_double(-(prior.noise_deviation**2)), prior.noise_deviation)

    def forward(self, batch: EffectsBatch) -> None:
        spread = pyro.sample("spread", self.spread)
        noise = pyro.sample("noise", self.noise)
        mean, scales = self.effects(batch)
        u = pyro.sample("u", dist.Normal(mean, spread.unsqueeze(-1) * scales).to_event(1))
        value = batch.value + (u * batch.design).sum(-1)
        given = dist.StudentT(self.prior.df, value, noise * self.sigma(batch))
        with pyro.plate("batch", len(batch.y)), pyro.poutine.scale(scale=batch.weights):
            pyro.sample("y", given.mask(~batch.y.isnan()), obs=batch.y.nan_to_num())

    def sigma(self, batch: EffectsBatch) -> Tensor:
        constant, multiple = self.prior.noise
        return (constant + multiple * batch.scale.square()).sqrt()

    def effects(self, batch: EffectsBatch) -> tuple[Tensor, Tensor]:
        """The mean and scales of `u`. With `centring`, the intercept undoes the domain's level."""
        prior, count = self.prior, batch.weights.sum()
        reliability = prior.between / (prior.between + prior.within / count)
        mean, scales = torch.zeros_like(self.scales), self.scales.clone()
        level = reliability * (batch.weights @ batch.value) / count
        doubt = prior.centring**2 * prior.between * (1 - reliability)
        doubt += (prior.centring_deviation * level) ** 2
        mean[0], scales[0] = -prior.centring * level, (scales[0] ** 2 + doubt).sqrt()
        return mean, scales


def _double(values: float | list[float]) -> Tensor:
    return torch.tensor(values, dtype=torch.float64)
