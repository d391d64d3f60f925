"""Distributions that Pyro lacks."""

from typing import Any, ClassVar

import pyro.distributions as dist
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.distributions import constraints

_HALF_BIN = 0.5 / 255


class DiscretizedLogistic(dist.TorchDistribution):
    """A logistic on the 256 levels 0, 1/255, ..., 1. The two end bins take the tails."""

    arg_constraints: ClassVar = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.unit_interval

    def __init__(self, loc: Tensor, scale: Tensor, validate_args: bool | None = None):
        self.loc = loc
        self.scale = scale  # not broadcast: a fixed scale then costs one operation, not one a pixel
        super().__init__(torch.broadcast_tensors(loc, scale)[0].shape, validate_args=validate_args)

    def expand(self, batch_shape: Any, _instance: Any = None) -> "DiscretizedLogistic":
        return DiscretizedLogistic(self.loc.expand(batch_shape), self.scale, self._validate_args)

    @property
    def mean(self) -> Tensor:
        """The mean before binning."""
        return self.loc

    def sample(self, sample_shape: Any = ()) -> Tensor:
        noise = self.loc.new_empty(self._extended_shape(sample_shape)).uniform_().logit()
        return ((self.loc + self.scale * noise).detach().clamp(0, 1) * 255).round() / 255

    def log_prob(self, value: Tensor) -> Tensor:
        # sigmoid(a) - sigmoid(b) = sigmoid(a) sigmoid(-b) (1 - exp(b - a)), which cannot cancel.
        if self._validate_args:
            self._validate_sample(value)
        centre = (value - self.loc) / self.scale
        half_bin = _HALF_BIN / self.scale
        has_upper_edge = (value < 1 - _HALF_BIN).to(centre.dtype)
        has_lower_edge = (value > _HALF_BIN).to(centre.dtype)
        return (
            has_upper_edge * F.logsigmoid(half_bin + centre)
            + has_lower_edge * F.logsigmoid(half_bin - centre)
            + has_upper_edge * has_lower_edge * torch.log(-torch.expm1(-2 * half_bin))
        )


class Dirichlet(dist.Dirichlet):
    """Draws in float64. CUDA's gradient in float32 is far off at high concentrations."""

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        dtype = self.concentration.dtype
        wide = dist.Dirichlet(self.concentration.double(), validate_args=False)
        limits = torch.finfo(dtype)  # a density has no finite value in a corner
        return wide.rsample(sample_shape).to(dtype).clamp(limits.tiny, 1 - limits.eps / 2)


class SmoothedCategorical(dist.Categorical):
    """A Categorical whose `log_prob` is minus the cross-entropy with a smoothed label.

    A `shift` moves the logits for the label's share of it alone. Smoothing the shifted logits would
    drive up the plain logit of any class that the shift rules out.
    """

    def __init__(self, logits: Tensor, smoothing: float = 0.0, shift: Tensor | None = None):
        super().__init__(logits=logits if shift is None else logits + shift)
        self.plain_logits = logits
        self.smoothing = smoothing
        self.shift = shift

    def expand(self, batch_shape: Any, _instance: Any = None) -> "SmoothedCategorical":
        if self.batch_shape == tuple(batch_shape):
            return self
        return SmoothedCategorical(
            self.plain_logits.expand(*batch_shape, -1), self.smoothing, self.shift
        )

    def log_prob(self, value: Tensor) -> Tensor:
        exact = super().log_prob(value)
        if not self.smoothing:
            return exact
        plain = self.logits if self.shift is None else self.plain_logits.log_softmax(-1)
        return exact.lerp(plain.mean(-1), self.smoothing)
