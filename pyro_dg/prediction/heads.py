"""The heads that the model of a new domain gives a run: tensor operations on each input alone."""

from collections.abc import Mapping

import torch
from torch import Tensor

from pyro_dg.outcomes.base import Features, Head
from pyro_dg.prediction.embedding import Embedder

LEAST_PROBABILITY = 1e-8


class IntegratedHead(Head):
    """Mixes in a linear classifier of the embeddings, which allows for an unseen domain."""

    uses_features = True

    weight: Tensor
    """[classes, embedding]."""
    bias: Tensor
    mixing_weight: Tensor

    def __init__(self, tensors: Mapping[str, Tensor]):
        """From its own `state_dict`."""
        super().__init__()
        self.embedder = Embedder(within(tensors, "embedder"))
        for name in IntegratedHead.__annotations__:
            self.register_buffer(name, tensors[name])

    def forward(self, logits: Tensor, features: Features | None) -> Tensor:
        assert features is not None
        own = self.embedder(features.blocks) @ self.weight.T + self.bias
        return (1 - self.mixing_weight) * logits + self.mixing_weight * own


class AdaptedHead(Head):
    """A mixture of experts: each part of the new domain classifies the inputs that it explains."""

    uses_features = True

    weight: Tensor
    """[parts, classes, embedding]. With `bias`, the Normal's and the shares' log-weights."""
    bias: Tensor
    classifier_weight: Tensor
    log_prior_offset: Tensor
    sharpness: Tensor
    """[parts]: an inverse temperature, which calibrates the log-weights."""
    trust: Tensor
    """[parts]: the mixing weight of the adapted answer. The rest is the plain run's."""
    topic_weight: Tensor
    """[parts, topics]. With `part_bias`, each part's log-weight given the topics alone."""
    part_bias: Tensor
    shares: Tensor
    """[classes]: the prevalence that the answers assume. It is 0 for a class never trained on."""

    def __init__(self, tensors: Mapping[str, Tensor]):
        """From its own `state_dict`."""
        super().__init__()
        self.embedder = Embedder(within(tensors, "embedder"))
        for name in AdaptedHead.__annotations__:
            self.register_buffer(name, tensors[name])

    def forward(self, logits: Tensor, features: Features | None) -> Tensor:
        assert features is not None
        p = self.probabilities(self.embedder(features.blocks), logits.softmax(-1), features.topics)
        return p.clamp(min=1e-30).log().masked_fill(self.shares == 0, -torch.inf)

    def probabilities(self, e: Tensor, plain: Tensor, topics: Tensor | None) -> Tensor:
        """From embeddings and the plain run's probabilities."""
        normal = (e @ self.weight.flatten(0, 1).T).unflatten(-1, self.bias.shape) + self.bias
        log_ratios = plain.clamp(min=LEAST_PROBABILITY).log() + self.log_prior_offset
        log_weights = normal + self.classifier_weight * log_ratios.unsqueeze(-2)
        adapted = (self.sharpness.unsqueeze(-1) * log_weights).softmax(-1)
        answers = torch.lerp(plain.unsqueeze(-2), adapted, self.trust.unsqueeze(-1))
        gate = normal.logsumexp(-1) + self.part_bias
        if topics is not None:
            gate = gate + topics @ self.topic_weight.T
        return (gate.softmax(-1).unsqueeze(-1) * answers).sum(-2)


def within(tensors: Mapping[str, Tensor], module: str) -> dict[str, Tensor]:
    """The state of one submodule."""
    prefix = f"{module}."
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
