"""Moving and stretching a posterior of any family, as one would a Normal."""

import pyro.distributions as dist
from torch import Tensor
from torch.distributions import Distribution, Independent, TransformedDistribution

from pyro_dg.inference.point import centre


def location_and_scale(q: Distribution) -> tuple[Tensor, Tensor]:
    """The mean and standard deviation. A flow has its centre, and the scale of its base."""
    return centre(q), _scale(q)


def relocated(q: Distribution, loc: Tensor, scale: Tensor) -> dist.TorchDistribution:
    """`q` with another location and scale."""
    dims = len(q.event_shape)
    if is_normal(q):
        return dist.Normal(loc, scale).to_event(dims)  # which keeps its analytic KL
    old_loc, old_scale = location_and_scale(q)
    factor = scale / old_scale
    # The cache lets a flow find its own draw again, and so spares it an inverse.
    affine = dist.transforms.AffineTransform(loc - factor * old_loc, factor, dims, cache_size=1)
    return dist.TransformedDistribution(q, [affine])


def is_normal(q: Distribution) -> bool:
    """Whether it is a diagonal Normal."""
    return isinstance(q.base_dist if isinstance(q, Independent) else q, dist.Normal)


def _scale(q: Distribution) -> Tensor:
    if isinstance(q, dist.MixtureOfDiagNormals | dist.MixtureOfDiagNormalsSharedCovariance):
        scales = (
            q.coord_scale if q.coord_scale.dim() == q.locs.dim() else q.coord_scale[..., None, :]
        )
        squares = scales**2 + (q.locs - centre(q).unsqueeze(-2)) ** 2
        return (q.component_logits.softmax(-1).unsqueeze(-1) * squares).sum(-2).sqrt()
    return _scale(q.base_dist) if isinstance(q, TransformedDistribution) else q.stddev
