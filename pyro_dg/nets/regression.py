"""The distribution of a number, and the layer that gives it."""

import math
from typing import Any

import pyro.distributions as dist
import torch
from torch import Tensor, nn

from pyro_dg.nets.heads import joined

LEAST_DF = 3.0
"""With more than 2 degrees of freedom there is a variance."""


class StudentT(dist.StudentT):
    """From `logits` [..., 3]: the location, the log scale, and log(df - LEAST_DF)."""

    def __init__(self, logits: Tensor):
        loc, log_scale, log_excess = logits.unbind(-1)
        super().__init__(LEAST_DF + log_excess.exp(), loc, log_scale.exp(), validate_args=False)
        self.logits = logits

    def expand(self, batch_shape: Any, _instance: Any = None) -> "StudentT":
        return type(self)(self.logits.expand(*batch_shape, -1))


def as_logits(loc: Tensor, log_scale: Tensor, log_excess: Tensor) -> Tensor:
    return torch.stack(torch.broadcast_tensors(loc, log_scale, log_excess), -1)


def upper_quantile(df: Tensor) -> Tensor:
    """Student's at 95%, by Fisher's series in 1 / df, which can be exported. Good to 0.02%."""
    return 1.644854 + (1.523769 + (1.420203 + (0.983002 + 0.433877 / df) / df) / df) / df


class Regressor(nn.Module):
    """A location that is linear in the features, and noise whose scale depends on them."""

    def __init__(self, in_features: int):
        super().__init__()
        self.location = nn.Linear(in_features, 1)
        self.log_scale = nn.Linear(in_features, 1)
        self.log_excess = nn.Parameter(torch.tensor(math.log(5.0)))

    def forward(self, *inputs: Tensor) -> StudentT:
        features = joined(*inputs)
        loc, log_scale = self.location(features), self.log_scale(features.detach()).clamp(-5, 3)
        return StudentT(as_logits(loc[..., 0], log_scale[..., 0], self.log_excess))
