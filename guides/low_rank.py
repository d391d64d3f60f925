"""A posterior for z_y with correlated dimensions.

pyro-dg train hduva --guide guides/low_rank.py:LowRankGuide
"""

import pyro.distributions as dist
from torch import nn

import pyro_dg


class LowRankHead(nn.Module):
    """A Normal with the covariance D + W W', where D is diagonal and W has `rank` columns."""

    def __init__(self, in_features, dim, rank=2):
        super().__init__()
        self.diagonal = pyro_dg.NormalHead(in_features, dim)
        self.factor = nn.Sequential(
            nn.Linear(in_features, dim * rank), nn.Unflatten(-1, (dim, rank))
        )

    def forward(self, *inputs):
        features = pyro_dg.joined(*inputs)
        diagonal = self.diagonal(features)
        factor = 0.1 * self.factor(features)  # start near the diagonal guide
        return dist.LowRankMultivariateNormal(diagonal.mean, factor, diagonal.variance)


class LowRankGuide(pyro_dg.HierarchicalGuide):
    """q(z_y | x) is a Normal with a diagonal plus low-rank covariance."""

    def __init__(self, model):
        super().__init__(model)
        self.swap("z_y", LowRankHead)
