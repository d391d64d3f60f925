"""Which dimensions of the latents are in use."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import pyro.distributions as dist
import torch
from pyro import poutine
from torch import Tensor
from torch.distributions import Distribution, kl_divergence

from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.inference.autoguides import PartOfJoint
from pyro_dg.inference.checks.sites import is_point
from pyro_dg.inference.elbo import discrete_posterior, sample_sites
from pyro_dg.inference.enumeration import is_summed_out
from pyro_dg.inference.point import DRAWS_FOR_A_MEAN
from pyro_dg.inspection.probe import Probe

ACTIVE_NATS = 0.05
VARYING_SHARE = 0.01
"""A unit varies if the input decides more than this share of its variance."""
LEAST_TOPIC_RANGE = 0.15
"""A topic is used if its share varies among inputs by this much of an even share, 1 / K."""


def latent_use(probe: Probe, examples: Examples) -> dict[str, dict[str, Any]]:
    """For each latent, the `kl` of each of its `units`, and which of them are active.

    Neither test would do alone. A unit can vary only as its prior does, or keep one distance from
    its prior for all inputs.
    """
    means, draws, nats = probe.latents(examples), probe.draws(examples), unit_kls(probe, examples)
    use = {}
    for site, kl in nats.items():
        mean, draw = (values[site].reshape(len(examples), -1) for values in (means, draws))
        if site == probe.model.topic_site:
            is_active = is_varying = used_topics(mean)
        else:
            is_shared = site in (*probe.predictor.global_sites, *probe.predictor.domain_sites)
            is_varying = varying(mean, draw) | is_shared
            is_active = is_varying & (kl > ACTIVE_NATS)
        use[site] = {
            "units": len(is_active),
            "active_units": int(is_active.sum()),
            "varying_units": int(is_varying.sum()),
            "inactive": np.flatnonzero(~is_active).tolist(),
            "kl": kl,
        }
    return use


def varying(means: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Burda et al.'s test, relative to the unit's spread: a learnt prior has no set scale."""
    return means.var(0) > VARYING_SHARE * draws.var(0)


def used_topics(shares: np.ndarray) -> np.ndarray:
    low, high = np.quantile(shares, [0.01, 0.99], axis=0)
    return high - low > LEAST_TOPIC_RANGE / shares.shape[1]


def unit_kls(probe: Probe, examples: Examples) -> dict[str, np.ndarray]:
    """The mean KL of each dimension, for one draw of the latent.

    Only a diagonal family's KL is a sum over dimensions. In general, these are of the marginals.
    A latent that is summed out has one KL, whatever the number of its values.
    """

    def of(batch: Batch) -> dict[str, Tensor]:
        priors, posteriors = map(sample_sites, probe.next_traces(batch))
        summed = [s for s in probe.roles.latents if s in priors and is_summed_out(priors[s])]
        discrete = discrete_posterior(priors) if summed else None
        nats = {site: discrete.terms()[site].unsqueeze(-1) for site in summed} if discrete else {}
        for site in (site for site in probe.roles.latents if site in priors and site in posteriors):
            q, p = posteriors[site]["fn"], priors[site]["fn"]
            if discrete and len(p.batch_shape) > 2:
                # Its prior depends on those latents, and their posterior on its draw.
                z = posteriors[site]["value"]
                ratios = (_normals(q).log_prob(z) - _normals(p).log_prob(z)).reshape(
                    *p.batch_shape, -1
                )
                kl = torch.stack([discrete.mean(unit) for unit in ratios.unbind(-1)], -1)
            elif isinstance(q, dist.Dirichlet) and isinstance(p, dist.Dirichlet):
                kl = kl_divergence(_betas(q), _betas(p))
            else:
                # A part of a joint posterior repeats its draw until the guide runs again.
                is_joint = isinstance(q, PartOfJoint) or is_point(posteriors[site])
                kl = kl_divergence(redrawn(site) if is_joint else _normals(q), _normals(p))
            nats[site] = kl.reshape(*(1, 1, *q.batch_shape)[-2:], -1)
        return nats

    @cache
    def redrawn(site: str) -> dist.Normal:
        guide, blank = poutine.trace(probe.guide), probe.predictor.blank_batch()
        return _fitted(lambda: guide.get_trace(blank).nodes[site]["value"])

    return {site: kl.mean(0, dtype=float) for site, kl in probe.gather(of, examples).items()}


def _betas(dirichlet: dist.Dirichlet) -> dist.Beta:
    alpha = dirichlet.concentration
    return dist.Beta(alpha, alpha.sum(-1, keepdim=True) - alpha)


def _normals(distribution: Distribution) -> dist.Normal:
    """With each dimension's mean and variance."""
    with suppress(NotImplementedError):
        if distribution.variance.isfinite().all():
            return dist.Normal(distribution.mean, distribution.variance.sqrt())
    return _fitted(distribution.sample)


def _fitted(draw: Callable[[], Any]) -> dist.Normal:
    draws = torch.stack([draw() for _ in range(DRAWS_FOR_A_MEAN)]).float()
    return dist.Normal(draws.mean(0), draws.std(0))
