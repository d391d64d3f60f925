"""The prior of a latent given a number."""

import pyro.distributions as dist
import torch
from torch import Tensor, nn
from torch.distributions import constraints

from pyro_dg.inference.missing import SummedOut
from pyro_dg.nets.heads import NormalHead

NODES = 32


class _EitherPrior(dist.MaskedMixture):
    support = constraints.real_vector


class Standardized(nn.Module):
    """p(y): the standard Normal."""

    zero: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("zero", torch.zeros(()), persistent=False)

    def forward(self) -> dist.Normal:
        return dist.Normal(self.zero, self.zero + 1)


class PriorGivenNumber(nn.Module):
    """p(z | y). An unknown y is integrated out, over quantiles of the standard Normal."""

    nodes: Tensor

    def __init__(self, dim: int):
        super().__init__()
        self.given = nn.Sequential(nn.Linear(1, dim), nn.Softplus(), NormalHead(dim, dim))
        nodes = torch.special.ndtri((torch.arange(NODES) + 0.5) / NODES)
        self.register_buffer("nodes", nodes, persistent=False)

    def forward(self, y: Tensor, all_known: bool) -> dist.TorchDistribution:
        given_y = self.given(y.nan_to_num().unsqueeze(-1))
        if all_known:
            return given_y
        log_prior = torch.full_like(self.nodes, NODES).log().neg()
        unknown = torch.full_like(y, -1, dtype=torch.int64)
        marginal = SummedOut(self.given(self.nodes.unsqueeze(-1)), log_prior, unknown)
        return _EitherPrior(y.isnan(), given_y, marginal, validate_args=False)
