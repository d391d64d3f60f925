"""Importance sampling from a guide: the bound of Burda et al. (2016), and Pareto's k.

Only the sites that are not auxiliary count, each at weight 1. A global latent belongs to the whole
training data, so no batch can reweigh it: all samples share one draw of it.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch
from pyro import poutine
from pyro.ops.stats import fit_generalized_pareto
from torch import Tensor, nn

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.errors import InputError
from pyro_dg.inference.checks.sites import auxiliary_sites, is_deterministic
from pyro_dg.inference.domain_latents import is_global, over_whole_domains
from pyro_dg.inference.elbo import SiteELBO, sample_sites
from pyro_dg.inference.modes import evaluating
from pyro_dg.inference.weights import Program

LEAST_SAMPLES_FOR_K = 50
"""Their tail has ten."""
_ROUNDING = 1e-4
_LEAST_LOG = math.log(torch.finfo(torch.float64).tiny) / 2


@dataclass(frozen=True)
class LogWeights:
    """log p(x, z) - log q(z | x) of each sample."""

    by_example: Tensor
    """[sample, domain, batch]. Examples that share a site share its term equally."""
    joint: Tensor
    """Of each set of examples that stands alone: the size is 1 along a plate that they span."""

    @property
    def bound(self) -> Tensor:
        """[domain, batch]. Examples that share a latent have one bound, and get equal parts."""
        return self._shared_out(self.joint.logsumexp(0) - math.log(len(self.joint)))

    @property
    def gain(self) -> Tensor:
        """[domain, batch]: by how much the bound is above the ELBO of the same samples."""
        return self.bound - self._shared_out(self.joint.mean(0))

    @property
    def k_hat(self) -> Tensor:
        each = [pareto_k(samples) for samples in self.joint.flatten(1).T.cpu()]
        return torch.tensor(each).reshape(self.joint.shape[1:]).expand(self.by_example.shape[1:])

    def _shared_out(self, nats: Tensor) -> Tensor:
        return (nats * (nats.numel() / self.by_example[0].numel())).expand(self.by_example[0].shape)


def importance_weighted_bound(model: Program, guide: Program, batch: Batch, samples: int) -> Tensor:
    """Nats for each example, in the shape [domain, batch]. One sample estimates the ELBO."""
    return log_weights(model, guide, batch, samples).bound.to(batch.x.dtype)


def log_weights(model: Program, guide: Program, batch: Batch, samples: int) -> LogWeights:
    if samples < 1:
        raise InputError(f"The bound needs at least 1 sample, but got {samples}.")
    auxiliary, programs = auxiliary_sites(model, guide), over_whole_domains(model, guide)
    batch = replace(batch, context=None)  # each row stands for itself
    held: dict[str, Tensor] = {}
    by_example, shape = [], list(batch.y.shape)
    with evaluating(nn.ModuleList(p for p in (model, guide) if isinstance(p, nn.Module))):
        for _ in range(samples):
            traces = SiteELBO().traces(programs[0], _Holding(held)(programs[1]), batch)
            in_model, in_guide = map(sample_sites, traces)
            terms = SiteELBO(sampled=in_guide).site_terms(*traces)
            sites = in_guide | in_model
            bound = [n for n, s in sites.items() if not (n in auxiliary or is_deterministic(s))]
            if not bound:
                raise InputError(
                    f"{type(model).__name__} does not model its inputs, so it has no bound."
                )
            held |= {name: site["value"] for name, site in in_guide.items() if is_global(site)}
            by_example.append(-sum(terms[n].per_example(batch).detach().double() for n in bound))
    for name in set(bound) - set(held):
        spanned = torch.atleast_2d(terms[name].nats).shape
        shape = [min(sizes) for sizes in zip(shape, spanned, strict=True)]
    stacked = torch.stack(by_example)  # type: ignore[arg-type]
    return LogWeights(stacked, stacked.sum_to_size(samples, *shape))


def pareto_k(log_weights: Tensor) -> float:
    """The shape of the weights' tail (Vehtari et al., 2024). Above 0.7, they cannot be trusted.

    Pyro's `psis_diagnostic` gives one k for a whole batch, with its auxiliary sites, and gives up
    on weights that span over 35 nats. This takes the same tail, and its fit.
    """
    if not log_weights.isfinite().all():
        return math.nan
    count = math.ceil(min(len(log_weights) / 5, 3 * math.sqrt(len(log_weights))))
    largest = log_weights.double().topk(count + 1).values
    if largest[0] - largest[-1] < _ROUNDING:
        return 0.0  # the guide is exact, and the weights have no tail
    # Neither underflow nor a tie may leave an excess of 0, by which the fit would divide.
    excess = largest[:-1] - largest[0] + (-(largest[-1] - largest[:-1]).expm1()).log()
    return fit_generalized_pareto(excess[excess.isfinite()].clamp(min=_LEAST_LOG).exp())[0]


class _Holding(poutine.messenger.Messenger):
    """Unlike `poutine.condition`, it leaves the sites latent."""

    def __init__(self, values: dict[str, Tensor]):
        super().__init__()
        self.values = values

    def _pyro_sample(self, msg: Any) -> None:
        msg["value"] = self.values.get(msg["name"], msg["value"])
