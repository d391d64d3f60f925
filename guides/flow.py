"""A normalizing flow for z_d.

pyro-dg train hduva --guide guides/flow.py:FlowGuide
"""

import pyro.distributions as dist
from pyro.distributions.transforms import conditional_affine_autoregressive
from torch import nn

import pyro_dg


class FlowHead(nn.Module):
    """A diagonal Normal, bent by inverse autoregressive steps that see the same inputs."""

    def __init__(self, in_features, dim, steps=2):
        super().__init__()
        self.base = pyro_dg.NormalHead(in_features, dim)
        # Each step draws its own order of the dimensions, and keeps it with its weights.
        self.steps = nn.ModuleList(
            conditional_affine_autoregressive(dim, in_features, [4 * dim], stable=True)
            for _ in range(steps)
        )

    def forward(self, *inputs):
        context = pyro_dg.joined(*inputs)
        transforms = [step.condition(context) for step in self.steps]
        return dist.TransformedDistribution(self.base(context), transforms)


class FlowGuide(pyro_dg.HierarchicalGuide):
    """q(z_d | s, x) is an inverse autoregressive flow (Kingma et al., 2016)."""

    def __init__(self, model):
        super().__init__(model)
        self.swap("z_d", FlowHead)
