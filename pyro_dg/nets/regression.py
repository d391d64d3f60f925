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
        loc, log_scale, log_excess = logits[..., :3].unbind(-1)
        self.df, self.loc, self.scale = LEAST_DF + log_excess.exp(), loc, log_scale.exp()
        self.logits = logits
        torch.distributions.Distribution.__init__(self, loc.shape, validate_args=False)

    @property
    def _chi2(self) -> dist.Chi2:
        """Only draws need it, and building it makes the host wait for a GPU."""
        return dist.Chi2(self.df)

    def expand(self, batch_shape: Any, _instance: Any = None) -> "StudentT":
        return type(self)(self.logits.expand(*batch_shape, -1))


def as_logits(loc: Tensor, log_scale: Tensor, log_excess: Tensor) -> Tensor:
    return torch.stack(torch.broadcast_tensors(loc, log_scale, log_excess), -1)


def upper_quantile(df: Tensor) -> Tensor:
    """Student's at 95%, by Fisher's series in 1 / df, which can be exported. Good to 0.02%."""
    return 1.644854 + (1.523769 + (1.420203 + (0.983002 + 0.433877 / df) / df) / df) / df


class Regressor(nn.Module):
    """A location that is linear in the features, and noise whose scale depends on them."""

    undecayed = ("log_usual_scale", "log_excess")

    def __init__(self, in_features: int):
        super().__init__()
        self.location = nn.Linear(in_features, 1)
        self.log_scale = nn.Linear(in_features, 1, bias=False)
        self.log_usual_scale = nn.Parameter(torch.tensor(-0.5))
        self.log_excess = nn.Parameter(torch.tensor(math.log(20.0)))

    def forward(self, *inputs: Tensor, offset: Tensor | float = 0.0) -> StudentT:
        features = joined(*inputs)
        loc = self.location(features)[..., 0] + offset
        log_scale = (self.log_usual_scale + self.log_scale(features)[..., 0]).clamp(-5, 3)
        if self.training:
            loc = _with_even_gradients(loc, log_scale)
        return StudentT(as_logits(loc, log_scale, self.log_excess))

    @torch.no_grad()
    def restandardize(self, shift: float, factor: float) -> None:
        """Predict shift + factor * y, where it predicted y."""
        self.location.weight.mul_(factor)
        self.location.bias.mul_(factor).add_(shift)
        self.log_usual_scale.add_(math.log(factor))


def _with_even_gradients(loc: Tensor, log_scale: Tensor) -> Tensor:
    """The same values, but an input's noise no longer weakens its gradient (Seitzer et al. 2022).

    Otherwise a network calls noise what it has not learnt yet, and then never learns it.
    """
    variance = (2 * log_scale.detach()).exp()
    return loc.detach() + variance / variance.mean() * (loc - loc.detach())
