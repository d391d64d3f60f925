"""A posterior for z_d with several modes.

pyro-dg train hduva --guide guides/mixture.py:MixtureGuide
"""

import pyro.distributions as dist
import torch

import pyro_dg


class EvenMixture(dist.MixtureSameFamily):
    """Normals of equal weight. The choice among them has no parameter, and needs no gradient."""

    has_rsample = True

    def rsample(self, sample_shape=()):
        draws = self.component_distribution.rsample(sample_shape)  # [..., component, dim]
        chosen = self.mixture_distribution.sample(sample_shape)
        return draws.take_along_dim(chosen[..., None, None], dim=-2).squeeze(-2)


class MixtureHead(pyro_dg.NormalHead):
    """The components start in opposite pairs, or all might slide into one mode."""

    def __init__(self, in_features, dim, pairs=2):
        super().__init__(in_features, 2 * pairs * dim)
        signs = torch.randn(pairs, dim).sign()
        self.register_buffer("starts", torch.cat([signs, -signs]))

    def forward(self, *inputs):
        normal, shape = super().forward(*inputs), self.starts.shape
        loc, scale = normal.mean.unflatten(-1, shape), normal.stddev.unflatten(-1, shape)
        components = dist.Normal(self.starts + loc, scale).to_event(1)
        return EvenMixture(dist.Categorical(logits=torch.zeros_like(loc[..., 0])), components)


class MixtureGuide(pyro_dg.HierarchicalGuide):
    """q(z_d | s, x) is a mixture of four diagonal Normals."""

    def __init__(self, model):
        super().__init__(model)
        self.swap("z_d", MixtureHead)
