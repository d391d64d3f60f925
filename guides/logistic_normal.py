"""A logistic-normal posterior for the topic s.

pyro-dg train hduva --guide guides/logistic_normal.py:LogisticNormalGuide
"""

import pyro.distributions as dist
from pyro.distributions.transforms import StickBreakingTransform

import pyro_dg


def on_the_simplex(normal):
    # The cache spares log_prob an inverse, which loses precision near the simplex's edges.
    return dist.TransformedDistribution(normal, [StickBreakingTransform(cache_size=1)])


class LogisticNormalHead(pyro_dg.NormalHead):
    """K - 1 Normal coordinates: a softmax of K is not one to one, and so has no Jacobian."""

    def __init__(self, in_features, topics):
        super().__init__(in_features, topics - 1)

    def forward(self, features):
        return on_the_simplex(super().forward(features))


class LogisticNormalGuide(pyro_dg.HierarchicalGuide):
    """q(s | x) is logistic-normal: it sets its place and its spread apart. The prior stays."""

    def __init__(self, model):
        super().__init__(model)
        self.q_s = LogisticNormalHead(self.style_encoder.out_features, model.settings.topics)

    def pool_topic(self, q_s):
        """For whduva: average the parameters over each domain's examples."""
        loc = q_s.base_dist.mean.mean(-2, keepdim=True)
        scale = q_s.base_dist.stddev.mean(-2, keepdim=True)
        return on_the_simplex(dist.Normal(loc, scale).to_event(1))
