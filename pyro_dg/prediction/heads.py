"""The heads that the model of a new domain gives a run: tensor operations on each input alone."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from pyro_dg.nets.new_domain.classifier import InputClassifier
from pyro_dg.nets.new_domain.sweeps import Fit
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
    topic_weight: Tensor
    """[parts, topics]. With `part_bias`, each part's log-weight given the topics alone."""
    part_bias: Tensor
    shares: Tensor
    """[classes]: the prevalence that the answers assume. It is 0 for a class never trained on."""

    def __init__(self, tensors: Mapping[str, Tensor]):
        """From its own `state_dict`."""
        super().__init__()
        self.embedder = Embedder(within(tensors, "embedder"))
        for name in AdaptedHead.__annotations__ | type(self).__annotations__:
            self.register_buffer(name, tensors[name])

    def forward(self, logits: Tensor, features: Features | None) -> Tensor:
        assert features is not None
        e, topics = self.embedder(features.blocks)[0], features.topics
        p = self.probabilities(e, logits[0].softmax(-1), None if topics is None else topics[0])
        return p.clamp(min=1e-30).log().masked_fill(self.shares == 0, -torch.inf)[None]

    def probabilities(self, e: Tensor, plain: Tensor, topics: Tensor | None) -> Tensor:
        """From embeddings and the plain run's probabilities, each with a row for each input."""
        normal = (e @ self.weight.flatten(0, 1).T).unflatten(-1, self.bias.shape) + self.bias
        gate = normal.logsumexp(-1) + self.part_bias
        if topics is not None:
            gate = gate + topics @ self.topic_weight.T
        return (gate.softmax(-1).unsqueeze(-1) * self.answers(e, plain, normal)).sum(-2)

    def answers(self, e: Tensor, plain: Tensor, normal: Tensor) -> Tensor:
        """Each part's probabilities, [inputs, parts, classes]."""
        raise NotImplementedError

    def at_trained_shares(self, p: Tensor) -> Tensor:
        """Its probabilities as the run's thresholds and sets take them."""
        return p


class MixtureHead(AdaptedHead):
    """Answers by the model's own Normal, around the centres that a guide has found."""

    classifier_weight: Tensor
    log_prior_offset: Tensor
    sharpness: Tensor
    """[parts]: an inverse temperature."""
    trust: Tensor
    """[parts]: the mixing weight of the adapted answer. The rest is the plain run's."""

    def answers(self, e: Tensor, plain: Tensor, normal: Tensor) -> Tensor:
        log_ratios = plain.clamp(min=LEAST_PROBABILITY).log() + self.log_prior_offset
        log_weights = normal + self.classifier_weight * log_ratios.unsqueeze(-2)
        adapted = (self.sharpness.unsqueeze(-1) * log_weights).softmax(-1)
        return torch.lerp(plain.unsqueeze(-2), adapted, self.trust.unsqueeze(-1))


class AmortizedHead(AdaptedHead):
    """Answers by the amortized guide's last sweep, whose weights it keeps."""

    basis: Tensor
    selection: Tensor
    """[trained classes, classes]: 1 for each one's place."""
    prior_ratios: Tensor
    """[classes]: its `shares` over those of training."""

    def __init__(self, tensors: Mapping[str, Tensor]):
        super().__init__(tensors)
        with torch.device("meta"):
            self.classifier = InputClassifier()
        self.classifier.load_state_dict(within(tensors, "classifier"), assign=True)
        self.classifier.requires_grad_(False)
        self.fit = nn.Module()
        for name in Fit._fields:
            self.fit.register_buffer(name, tensors[f"fit.{name}"])

    def answers(self, e: Tensor, plain: Tensor, normal: Tensor) -> Tensor:
        parts, fit = self.bias.shape[0], Fit(*map(self.fit.get_buffer, Fit._fields))
        log_p = (self.selection @ plain.T).clamp(min=LEAST_PROBABILITY).log()
        inputs = (values.expand(parts, -1, -1) for values in (e @ self.basis, log_p))
        later = fit.classify(self.classifier, *inputs)[:, 1].softmax(1).permute(2, 0, 1)
        return _normalized(later @ self.selection * self.prior_ratios)

    def at_trained_shares(self, p: Tensor) -> Tensor:
        return _normalized(p / self.prior_ratios.to(p.device).clamp(min=LEAST_PROBABILITY))


def adapted_head(tensors: Mapping[str, Tensor]) -> AdaptedHead:
    return (AmortizedHead if "selection" in tensors else MixtureHead)(tensors)


def _normalized(weights: Tensor) -> Tensor:
    return weights / weights.sum(-1, keepdim=True)


def within(tensors: Mapping[str, Tensor], module: str) -> dict[str, Tensor]:
    """The state of one submodule."""
    prefix = f"{module}."
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
