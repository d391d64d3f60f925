"""A logistic-normal posterior for the topic s.

pyro-dg train hduva --guide guides/logistic_normal.py:LogisticNormalGuide
"""

import pyro.distributions as dist
from pyro.distributions.transforms import StickBreakingTransform

import pyro_dg


class LogisticNormalHead(pyro_dg.NormalHead):
    """K - 1 Normal coordinates: a softmax of K is not one to one, and so has no Jacobian."""

    def __init__(self, in_features, topics):
        super().__init__(in_features, topics - 1)

    def forward(self, *inputs):
        # The cache spares log_prob an inverse, which loses precision near the simplex's edges.
        onto_simplex = StickBreakingTransform(cache_size=1)
        return dist.TransformedDistribution(super().forward(*inputs), [onto_simplex])


class LogisticNormalGuide(pyro_dg.HierarchicalGuide):
    """q(s | x) is logistic-normal: it sets its place and its spread apart. The prior stays."""

    def __init__(self, model):
        super().__init__(model)
        self.swap("s", LogisticNormalHead)
