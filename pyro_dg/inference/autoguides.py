"""Pyro's autoguides as a part of a guide, for the latents that all examples share.

Called directly, one makes its parameters late, trades them with any other in the parameter store,
and draws each latent as a point behind an auxiliary site. Here each is a site with a density.
"""

from operator import attrgetter
from typing import Any, ClassVar

import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from pyro.distributions.util import sum_rightmost
from pyro.infer.autoguide import AutoContinuous, AutoLaplaceApproximation, AutoNormal
from torch import Tensor, nn
from torch.distributions import Transform, biject_to

from pyro_dg.errors import InputError
from pyro_dg.inference.point import centre


class AutoPosterior(nn.Module):
    """Draws the sites of `autoguide`, which is built on a function that takes no arguments."""

    def __init__(self, autoguide: AutoNormal | AutoContinuous):
        super().__init__()
        has_density = isinstance(autoguide, AutoNormal | AutoContinuous)
        if not has_density or isinstance(autoguide, AutoLaplaceApproximation):
            raise InputError(
                f"AutoPosterior cannot take {type(autoguide).__name__}, which gives no density of "
                "its latents. Give AutoNormal, AutoLowRankMultivariateNormal, "
                "AutoMultivariateNormal or a flow such as AutoIAFNormal."
            )
        with torch.no_grad(), pyro.get_param_store().scope(), poutine.block():
            autoguide()  # makes its parameters
        sites = dict(autoguide.prototype_trace.iter_stochastic_nodes())
        for name, site in sites.items():
            if site["cond_indep_stack"]:
                raise InputError(
                    f"Site {name!r} lies in a plate, but AutoPosterior is for global latents. Draw "
                    "it outside of all plates, and mark its dimensions with .to_event(n)."
                )
        self.autoguide = autoguide
        self.sites = {name: (s["fn"].support, s["value"].shape) for name, s in sites.items()}

    def forward(self) -> dict[str, Tensor]:
        if isinstance(self.autoguide, AutoNormal):
            return {name: pyro.sample(name, self._normal(name)) for name in self.sites}
        joint, values = _Joint(self.autoguide.get_posterior()), {}
        for name, (support, shape) in self.sites.items():
            part = PartOfJoint(joint, biject_to(support), shape)
            values[name] = pyro.sample(name, part)
            joint.pieces.append(part.unconstrained(values[name]))
        return values

    def _normal(self, name: str) -> dist.TorchDistribution:
        loc, scale = map(attrgetter(name), (self.autoguide.locs, self.autoguide.scales))
        normal, transform = dist.Normal(loc, scale).to_event(), biject_to(self.sites[name][0])
        if getattr(transform, "base_transform", transform) == dist.transforms.identity_transform:
            return normal  # which keeps its analytic KL
        return dist.TransformedDistribution(normal, transform)


class _Joint:
    """A posterior over one unconstrained vector, of which the sites take their pieces in turn."""

    def __init__(self, posterior: dist.TorchDistribution):
        self.posterior = posterior
        self.pieces: list[Tensor] = []
        self.draws: dict[torch.Size, Tensor] = {}

    def draw(self, shape: torch.Size) -> Tensor:
        if shape not in self.draws:
            self.draws[shape] = self.posterior.rsample(shape)
        return self.draws[shape]


class PartOfJoint(dist.TorchDistribution):
    """One site's piece. The last has the density of all, so only the sum of their terms is a KL."""

    arg_constraints: ClassVar = {}
    has_rsample = True

    def __init__(self, joint: _Joint, transform: Transform, shape: torch.Size):
        self.joint, self.transform, self.earlier = joint, transform, list(joint.pieces)
        self.free_shape = torch.Size(transform.inverse_shape(shape))
        start = sum(piece.shape[-1] for piece in self.earlier)
        self.place = slice(start, start + self.free_shape.numel())
        super().__init__(event_shape=shape, validate_args=False)

    @property
    def support(self) -> Any:
        return self.transform.codomain

    @property
    def mean(self) -> Tensor:
        return self._piece_of(centre(self.joint.posterior))

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return self._piece_of(self.joint.draw(torch.Size(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        stretch = self.transform.log_abs_det_jacobian(self.transform.inv(value), value)
        nats = -sum_rightmost(stretch, self.event_dim - self.transform.codomain.event_dim)
        if self.place.stop < self.joint.posterior.event_shape[0]:
            return nats
        whole = torch.cat([*self.earlier, self.unconstrained(value)], -1)
        return nats + self.joint.posterior.log_prob(whole)

    def unconstrained(self, value: Tensor) -> Tensor:
        return self.transform.inv(value).reshape(*value.shape[: value.dim() - self.event_dim], -1)

    def _piece_of(self, whole: Tensor) -> Tensor:
        return self.transform(whole[..., self.place].reshape(whole.shape[:-1] + self.free_shape))
