"""The default guide of a new domain. It was trained on other domains, and needs no fitting."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from torch import Tensor, nn

from pyro_dg.datasets.examples import UNKNOWN
from pyro_dg.guides.networks import GuideNetworks, shipped_networks
from pyro_dg.guides.samples import as_samples
from pyro_dg.models.new_domain import DomainBatch, NewDomainModel, Posterior
from pyro_dg.nets.new_domain.samples import Samples
from pyro_dg.nets.new_domain.sweeps import Sweep

_MOST_INPUTS, _MOST_PAIRS, _FEWEST_PER_CLASS = 4096, 2**19, 4
"""Of inputs, and of inputs and classes, that are held at once."""


@dataclass(frozen=True)
class Inference:
    """What the guide makes of some domains. The last three know only the trained classes."""

    posterior: Posterior
    p: Tensor
    """[domain, example, class]: q(y), in which an example's own label has no say."""
    rows: Tensor
    """[domain, sample]: the examples that the sweeps saw. The others were classified after."""
    samples: Samples
    sweep: Sweep


class AmortizedGuide(nn.Module):
    """Learnt networks infer each example's class, and the effects follow exactly.

    for each domain:
        q(y)         = networks(distances, counts)      in a few sweeps; a known label stands
        b, c, pi     ~ p(b, c, pi | y ~ q(y), e)        after one step of coordinate ascent
    """

    def __init__(self, model: NewDomainModel, weights: str | Path | None = None):
        super().__init__()
        self.model = model
        self.networks = shipped_networks() if weights is None else GuideNetworks.read(weights)

    def forward(self, batch: DomainBatch) -> None:
        q = self.infer(batch).posterior
        with batch.domain_plate():
            b = pyro.sample("b", dist.Normal(q.b, q.b_variance.sqrt()).to_event(1))
            c_loc = q.c + q.c_slope * (b - q.b).unsqueeze(-2)
            pyro.sample("c", dist.Normal(c_loc, q.c_variance.sqrt()).to_event(2))
            pyro.sample("pi", dist.Dirichlet(q.alpha))

    @torch.no_grad()
    def infer(self, batch: DomainBatch) -> Inference:
        prior, sweeps = self.model.prior, self.networks.sweeps
        trained = np.flatnonzero(prior.shares)
        log_p = (batch.log_ratios - torch.from_numpy(prior.log_prior_offset))[..., trained].float()
        y = torch.where(
            batch.y == UNKNOWN, UNKNOWN, torch.searchsorted(torch.tensor(trained), batch.y)
        )
        known = None if prior.known_shares is None else prior.known_shares[trained]
        prior = replace(
            prior, mu=prior.mu[trained], shares=prior.shares[trained], known_shares=known
        )

        size = max(min(_MOST_INPUTS, _MOST_PAIRS // len(trained)), _FEWEST_PER_CLASS * len(trained))
        index = torch.arange(len(y))[:, None], _sample(y, size)
        samples = as_samples(prior, batch.e[index], log_p[index], y[index], batch.recency[index])
        *_, sweep = sweeps(samples)

        p = torch.zeros_like(log_p)
        for part in torch.arange(y.shape[1]).split(size) if y.shape[1] > size else ():
            logits = sweep.fit.classify(
                sweeps.classifier, batch.e[:, part].float(), log_p[:, part].mT
            )
            p[:, part] = logits[:, 0].softmax(1).mT
        p[index] = sweep.logits.softmax(1).mT
        p = torch.zeros(batch.log_ratios.shape).index_copy_(2, torch.tensor(trained), p)
        posterior = self.model.posterior_given(batch, with_labels(p, batch.y))
        # q(y) also doubts the model itself, which would draw the classes' centres together.
        exact = self.model.responsibilities(batch, posterior)
        posterior = self.model.posterior_given(batch, with_labels(exact, batch.y))
        return Inference(posterior, p, index[1], samples, sweep)


def with_labels(p: Tensor, y: Tensor) -> Tensor:
    """Probabilities [..., classes] that are certain of each known label."""
    return torch.where((y == UNKNOWN)[..., None], p, y[..., None] == torch.arange(p.shape[-1]))


def _sample(y: Tensor, size: int) -> Tensor:
    """The labelled examples, up to half of the `size`, and then the first of the others."""
    is_labelled = y != UNKNOWN
    is_first = is_labelled & (is_labelled.cumsum(1) <= size // 2)
    return (is_labelled.int() - 2 * is_first).argsort(dim=1, stable=True)[:, :size]
