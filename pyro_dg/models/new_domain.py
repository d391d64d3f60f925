"""A new domain as a latent variable: its examples share effects, so each informs the others."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyro
import pyro.distributions as dist
import torch
import torch.nn.functional as F
from pydantic import Field
from pyro.infer.autoguide.initialization import InitMessenger, init_to_value
from torch import Tensor, nn

from pyro_dg.datasets.examples import UNKNOWN
from pyro_dg.inference.missing import observe_known, sum_out
from pyro_dg.nets.new_domain.centres import effects_given
from pyro_dg.options import Options

_IMPOSSIBLE = -1e4
_CONCENTRATION_OF_KNOWN_SHARES = 1e7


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
    C: np.ndarray
    """[dim]: that of a class's own effect."""
    shares: np.ndarray
    """[classes]: the class shares of training."""
    settings: NewDomainSettings = NewDomainSettings()  # noqa: RUF009 (it is frozen)
    second_view: int = 0
    """How many of the last dimensions are a table's own features, and not the networks'."""
    have_alike_shares: bool = True
    """Whether the sources do."""
    validation_accuracy: float | None = None
    known_shares: np.ndarray | None = None
    """The new domain's class shares, if the user has given them."""

    @property
    def alpha(self) -> np.ndarray:
        if self.known_shares is not None:
            return np.maximum(_CONCENTRATION_OF_KNOWN_SHARES * self.known_shares, 0.1)
        return np.maximum(self.settings.concentration * len(self.shares) * self.shares, 0.1)

    @property
    def log_prior_offset(self) -> np.ndarray:
        """Takes the shares out of log-probabilities, and rules out classes never trained on."""
        return np.where(self.shares > 0, -np.log(np.maximum(self.shares, 1e-12)), _IMPOSSIBLE)


@dataclass(frozen=True, eq=False)
class Posterior:
    """q(b) q(c | b) q(pi), where c ~ N(c + c_slope (b' - b), c_variance) for a draw b'.

    The examples fix the sum b + c_k, and so the further b goes, the less is left for c_k. Given
    the classes, this family holds the exact posterior. Tensors begin with [domain, 1].
    """

    b: Tensor
    b_variance: Tensor
    c: Tensor
    c_variance: Tensor
    c_slope: Tensor
    alpha: Tensor

    @property
    def shares(self) -> Tensor:
        return self.alpha / self.alpha.sum(-1, keepdim=True)

    @property
    def means(self) -> dict[str, Tensor]:
        """By site, as for Pyro's `init_to_value`."""
        return {"b": self.b, "c": self.c, "pi": self.shares}

    @property
    def effect(self) -> Tensor:
        """The mean of b + c, for each class."""
        return self.b.unsqueeze(-2) + self.c

    @property
    def variance(self) -> Tensor:
        """Of b + c."""
        return self.c_variance + (1 + self.c_slope).square() * self.b_variance.unsqueeze(-2)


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
    recency: Tensor
    """1, and less for an example from before a drift."""

    @classmethod
    def of(cls, prior: DomainPrior, e: Tensor, log_p: Tensor, y: Tensor, recency: Tensor) -> Self:
        """From the run's embeddings and log-probabilities, each as [domain, example, ...]."""
        settings, recency = prior.settings, recency.double()
        room = settings.most_per_class * len(prior.shares) / recency.sum(1, keepdim=True)
        counts = torch.where(y == UNKNOWN, room.clamp(max=1), settings.label_weight)
        return cls(
            e.double() @ torch.from_numpy(prior.basis),
            log_p + torch.from_numpy(prior.log_prior_offset),
            y,
            settings.example_weight * counts * recency,
            recency,
        )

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
        self.prior, self.settings, self.domains = prior, prior.settings, domains
        self.start: Posterior | None = None
        """Where another guide should begin, since the posterior has several modes."""
        self._values: AbstractContextManager = nullcontext()
        self.mu, self.B, self.C, self.alpha = (
            torch.as_tensor(values) for values in (prior.mu, prior.B, prior.C, prior.alpha)
        )

    def forward(self, batch: DomainBatch) -> None:
        with batch.domain_plate(), self._values:
            b = pyro.sample("b", dist.Normal(0 * self.B, self.B.sqrt()).to_event(1))
            c = pyro.sample("c", dist.Normal(0 * self.mu, self.C.sqrt()).to_event(2))
            pi = pyro.sample("pi", dist.Dirichlet(self.alpha))
            with batch.example_plate(), pyro.poutine.scale(scale=batch.weights):
                observe_known("y", dist.Categorical(pi), batch.y)
                log_e = self.log_likelihood(batch, centres=self.mu + b.unsqueeze(-2) + c)
                pyro.factor("e", sum_out(_log_y(batch.y, pi), log_e))

    @contextmanager
    def starting(self) -> Iterator[None]:
        """Within it, the latents take the means of `start`, and an autoguide begins there."""
        if self.start is not None:
            self._values = InitMessenger(init_to_value(values=self.start.means))
        try:
            yield
        finally:
            self._values = nullcontext()

    def log_likelihood(self, batch: DomainBatch, centres: Tensor) -> Tensor:
        """Of each example under each class, without the Normal's constant."""
        settings, centres = self.settings, centres.squeeze(-3)
        lengths = batch.e.square().sum(-1, keepdim=True) + centres.square().sum(-1).unsqueeze(-2)
        log_normal = batch.e @ centres.mT - lengths / 2
        return log_normal / settings.temperature + settings.classifier_weight * batch.log_ratios

    def responsibilities(self, batch: DomainBatch, q: Posterior) -> Tensor:
        """Each example's probability of each class, at the means of the latents."""
        return (self.log_likelihood(batch, self.mu + q.effect) + q.shares.log()).softmax(-1)

    def posterior_given(self, batch: DomainBatch, responsibilities: Tensor) -> Posterior:
        """Exact, given each example's probability of each class, [domain, example, class]."""
        weighted = (responsibilities * batch.weights.unsqueeze(-1)).mT.unsqueeze(1)
        counts = weighted.sum(-1, keepdim=True)
        sums, T = weighted @ batch.e.unsqueeze(1) - counts * self.mu, self.settings.temperature
        q = effects_given(counts / T, sums / T, self.B, self.C)
        b, b_variance, alpha = (
            q.b.squeeze(-2),
            q.b_variance.squeeze(-2),
            self.alpha + counts[..., 0],
        )
        return Posterior(b, b_variance, q.c, q.c_variance, q.c_slope, alpha)


def _log_y(y: Tensor, pi: Tensor) -> Tensor:
    """The weight of each class in the sum: its share, or all of it on a known label."""
    certain = F.one_hot(y.clamp(min=0), pi.shape[-1]).to(pi.dtype).log()
    return torch.where((y == UNKNOWN).unsqueeze(-1), pi.log(), certain)
