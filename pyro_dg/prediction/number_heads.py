"""The heads of a run that predicts numbers: tensor operations on each input alone."""

from collections.abc import Mapping

import torch
from torch import Tensor

from pyro_dg.models.effects import design_of
from pyro_dg.nets.regression import as_logits
from pyro_dg.outcomes.base import Features, Head
from pyro_dg.outcomes.numbers.calibration import WITHIN
from pyro_dg.prediction.embedding import Embedder
from pyro_dg.prediction.heads import within


class LinearHead(Head):
    """Adds a ridge regression's value to the logits, for the calibration to stack."""

    weight: Tensor
    bias: Tensor

    def __init__(self, tensors: Mapping[str, Tensor]):
        """From its own `state_dict`."""
        super().__init__()
        for name in LinearHead.__annotations__:
            self.register_buffer(name, tensors[name])

    def forward(self, logits: Tensor, features: Features | None) -> Tensor:
        assert features is not None and features.x_linear is not None
        return torch.cat([logits, features.x_linear @ self.weight.unsqueeze(-1) + self.bias], -1)


class EffectsHead(Head):
    """Adds a new domain's effects to the value, and what is unknown of them to the scale."""

    uses_features = True

    is_active: Tensor
    """0 leaves the plain answers, where nothing is known of the domain."""
    mean: Tensor
    covariance: Tensor
    noise: Tensor
    """The squared scale of the noise: a constant, and a multiple of the plain run's."""

    def __init__(self, tensors: Mapping[str, Tensor]):
        """From its own `state_dict`."""
        super().__init__()
        self.embedder = Embedder(within(tensors, "embedder"))
        for name in EffectsHead.__annotations__:
            self.register_buffer(name, tensors[name])

    def forward(self, logits: Tensor, features: Features | None) -> Tensor:
        assert features is not None
        return self.adapted(logits, self.embedder(features.blocks))

    def adapted(self, logits: Tensor, e: Tensor) -> Tensor:
        value, log_scale, log_excess = logits[..., WITHIN], logits[..., 1], logits[..., 2]
        design = design_of(value, e)
        squared = self.noise[0] + self.noise[1] * (2 * log_scale).exp()
        squared = squared + (design @ self.covariance * design).sum(-1).clamp(min=0)
        adapted = as_logits(value + design @ self.mean, squared.log() / 2, log_excess)
        return torch.where(self.is_active > 0, adapted, logits[..., :3])
