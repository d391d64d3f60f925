"""Free bits (Kingma et al., 2016): no dimension of a latent gains from a KL under a floor."""

from collections.abc import Sequence
from typing import Any

import torch
from pyro.distributions.util import scale_and_mask
from torch import Tensor
from torch.distributions import Independent, kl_divergence

from pyro_dg.inference.elbo import Term


def shortfall(floor: float, term: Term, pairs: Sequence[tuple[Any, Any]], examples: int) -> Tensor:
    """The nats by which a latent's dimensions stay under the floor, over all examples of a batch.

    `pairs` are the guide's site and the model's, for each particle. Where the KL does not fall
    into dimensions, as for a flow, the site has one floor for all of them.
    """
    guide_site, model_site = pairs[0]
    if _is_diagonal(guide_site) and _is_diagonal(model_site):
        by_dimension = torch.stack([_kl(*pair, term.is_analytic) for pair in pairs]).mean(0)
        return (floor * examples - by_dimension).relu().sum()
    dimensions = model_site["fn"].event_shape.numel()
    return (floor * dimensions * examples - term.total).relu()


def _is_diagonal(site: Any) -> bool:
    fn = site and site["fn"]
    return isinstance(fn, Independent) and not fn.base_dist.event_shape and len(fn.batch_shape) <= 2


def _kl(guide_site: Any, model_site: Any, is_analytic: bool) -> Tensor:
    """Of each dimension, summed over the examples."""
    q, p, z = guide_site["fn"].base_dist, model_site["fn"].base_dist, guide_site["value"]
    nats = kl_divergence(q, p) if is_analytic else q.log_prob(z) - p.log_prob(z)
    by_dimension = nats.reshape(*guide_site["fn"].batch_shape, -1).movedim(-1, 0)
    return scale_and_mask(by_dimension, mask=guide_site["mask"]).flatten(1).sum(1)
