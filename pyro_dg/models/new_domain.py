"""A new domain as a latent variable: its examples share effects, so each informs the others."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyro
import pyro.distributions as dist
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from pyro_dg.datasets.examples import UNKNOWN
from pyro_dg.inference.missing import observe_known, sum_out
from pyro_dg.options import Options


class NewDomainSettings(Options):
    temperature: float = Field(default=2.0, gt=0)
    """T. Above 1, it allows for classes that are not quite Normal."""
    classifier_weight: float = Field(default=0.2, ge=0)
    """Lambda, the weight of the trained classifier's term."""
    example_weight: float = Field(default=3.0, gt=0)
    """How many times an example counts against the prior."""
    most_per_class: float = Field(default=50.0, gt=0)
    """More unlabelled examples count as this many: they would only sharpen the model's misfit."""
    label_weight: float = Field(default=3.0, gt=0)
    """How many examples a labelled one counts as."""
    class_scale: float = Field(default=1.0, gt=0)
    """C, as a multiple of what the sources show."""
    concentration: float = Field(default=0.5, gt=0)
    """The mean of alpha over the classes."""


@dataclass(frozen=True, eq=False)
class DomainPrior:
    """How domains differ, in coordinates in which each class of a domain has a spread of 1."""

    basis: np.ndarray
    """[embedding, dim]: an embedding times this is in those coordinates."""
    mu: np.ndarray
    """[classes, dim]: where each class lies in the average domain."""
    B: np.ndarray
    """[dim]: the variance of the effect that all classes share."""
    class_variance: np.ndarray
    """[dim]: that of a class's own effect, as the sources show it."""
    shares: np.ndarray
    """[classes]: the class shares to expect."""
    settings: NewDomainSettings

    def with_settings(self, **changes: float) -> Self:
        return replace(self, settings=self.settings.model_copy(update=changes))

    @property
    def C(self) -> np.ndarray:
        return self.settings.class_scale * self.class_variance

    @property
    def alpha(self) -> np.ndarray:
        return np.maximum(self.settings.concentration * len(self.shares) * self.shares, 0.1)


@dataclass(frozen=True)
class DomainBatch:
    """Whole domains, in the shape [domain, example, ...]."""

    e: Tensor
    """Embeddings, in the prior's coordinates."""
    log_ratios: Tensor
    """The trained classifier's log-probability of each class, less that of its class prior."""
    y: Tensor
    """Class indices, or -1 where unknown."""
    weights: Tensor
    """How many times each example counts."""

    def domain_plate(self) -> pyro.plate:
        return pyro.plate("domains", self.y.shape[0], dim=-2)

    def example_plate(self) -> pyro.plate:
        return pyro.plate("examples", self.y.shape[1], dim=-1)


class NewDomainModel(nn.Module):
    """A domain moves all classes, moves each a little further, and has class shares of its own.

    for each domain:
        b   ~ N(0, B)                     moves all classes alike
        c_k ~ N(0, C)                     moves class k alone
        pi  ~ Dirichlet(alpha)            the class shares
        for each example:
            y ~ Categorical(pi)           observed, or summed out
            e ~ N(mu_y + b + c_y, I)      to the power 1 / T, times exp(lambda log_ratios_y)
    """

    def __init__(self, prior: DomainPrior, domains: int = 1):
        super().__init__()
        self.settings, self.domains = prior.settings, domains
        self.mu, self.B, self.C, self.alpha = (
            torch.as_tensor(values) for values in (prior.mu, prior.B, prior.C, prior.alpha)
        )

    def forward(self, batch: DomainBatch) -> None:
        with batch.domain_plate():
            b = pyro.sample("b", dist.Normal(0 * self.B, self.B.sqrt()).to_event(1))
            c = pyro.sample("c", dist.Normal(0 * self.mu, self.C.sqrt()).to_event(2))
            pi = pyro.sample("pi", dist.Dirichlet(self.alpha))
            with batch.example_plate(), pyro.poutine.scale(scale=batch.weights):
                observe_known("y", dist.Categorical(pi), batch.y)
                log_e = self.log_likelihood(batch, centres=self.mu + b.unsqueeze(-2) + c)
                pyro.factor("e", sum_out(_log_y(batch.y, pi), log_e))

    def log_likelihood(self, batch: DomainBatch, centres: Tensor) -> Tensor:
        """Of each example under each class, without the Normal's constant."""
        settings, centres = self.settings, centres.squeeze(-3)
        lengths = batch.e.square().sum(-1, keepdim=True) + centres.square().sum(-1).unsqueeze(-2)
        log_normal = batch.e @ centres.mT - lengths / 2
        return log_normal / settings.temperature + settings.classifier_weight * batch.log_ratios


def _log_y(y: Tensor, pi: Tensor) -> Tensor:
    """The weight of each class in the sum: its share, or all of it on a known label."""
    certain = F.one_hot(y.clamp(min=0), pi.shape[-1]).to(pi.dtype).log()
    return torch.where((y == UNKNOWN).unsqueeze(-1), pi.log(), certain)
