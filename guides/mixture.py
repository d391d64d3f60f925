"""A posterior for z_d with several modes.

pyro-dg train hduva --guide guides/mixture.py:MixtureGuide
"""

import pyro.distributions as dist
import torch
from torch import nn

import pyro_dg


class EvenMixture(dist.MixtureSameFamily):
    """Normals of equal weight. The choice among them has no parameter, and needs no gradient."""

    has_rsample = True

    def rsample(self, sample_shape=()):
        draws = self.component_distribution.rsample(sample_shape)  # [..., component, dim]
        chosen = self.mixture_distribution.sample(sample_shape)
        return draws.take_along_dim(chosen[..., None, None], dim=-2).squeeze(-2)


class MixtureHead(nn.Module):
    """One Normal, and for each component an offset from it in units of its scale."""

    def __init__(self, in_features, dim, components=4):
        super().__init__()
        self.shared = pyro_dg.NormalHead(in_features, dim)
        self.offsets = pyro_dg.NormalHead(in_features, components * dim)

    def forward(self, *inputs):
        shared, offsets = self.shared(*inputs), self.offsets(*inputs)
        loc, scale = shared.mean.unsqueeze(-2), shared.stddev.unsqueeze(-2)
        shape = (-1, loc.shape[-1])
        shifts, factors = offsets.mean.unflatten(-1, shape), offsets.stddev.unflatten(-1, shape)
        components = dist.Normal(loc + scale * shifts, scale * factors).to_event(1)
        return EvenMixture(dist.Categorical(logits=torch.zeros_like(shifts[..., 0])), components)


class MixtureGuide(pyro_dg.HierarchicalGuide):
    """q(z_d | s, x) is a mixture of four diagonal Normals."""

    def __init__(self, model):
        super().__init__(model)
        self.swap("z_d", MixtureHead)
