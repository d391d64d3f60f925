"""From evidence to a posterior for each part of the new domain, and how far to trust it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import torch
from scipy.special import softmax

from pyro_dg.datasets.examples import UNKNOWN, indices_by
from pyro_dg.models.new_domain import DomainPrior
from pyro_dg.prediction.adaptation.evidence import Evidence
from pyro_dg.prediction.adaptation.head import AdaptedHead
from pyro_dg.prediction.adaptation.knowledge import Knowledge
from pyro_dg.prediction.adaptation.parts import split_by_topic
from pyro_dg.prediction.adaptation.posterior import Observed, Posterior, infer, opinion_offset

Caution = Literal["no gain", "far"]

CAUTIOUS_TRUST = 0.1
LABELS_TO_TRUST = 2
"""With this many labels for each class, on average, the domain speaks for itself."""
FAR = 6.0
LEAST_SHARPNESS = 0.12
_BISECTIONS = 10


@dataclass(frozen=True, eq=False)
class Part:
    """A domain, or one of its hidden sub-domains."""

    rows: np.ndarray
    """Its inputs in the evidence."""
    posterior: Posterior
    sharpness: float
    caution: Caution | None

    @property
    def trust(self) -> float:
        return CAUTIOUS_TRUST if self.caution else 1.0


@dataclass(frozen=True, eq=False)
class Adaptation:
    knowledge: Knowledge
    evidence: Evidence
    parts: list[Part]

    @classmethod
    def fitted(
        cls,
        knowledge: Knowledge,
        evidence: Evidence,
        solve: Callable[[Observed], Posterior] | None = None,
    ) -> Self:
        """Each domain of the evidence apart. `solve` replaces the closed-form updates."""
        y = np.where(evidence.y == UNKNOWN, evidence.log_p.argmax(1), evidence.y)
        parts = [
            _fit_part(knowledge, evidence, domain[rows], solve)
            for domain in indices_by(evidence.domains)
            for rows in indices_by(split_by_topic(evidence.topics[domain], y[domain]))
        ]
        return cls(knowledge, evidence, parts)

    def head(self) -> AdaptedHead:
        prior, parts = self.knowledge.prior, self.parts
        weight, bias = map(np.stack, zip(*(p.posterior.linear(prior) for p in parts), strict=True))
        sizes = np.array([self.evidence.weights[part.rows].sum() for part in parts])
        topic_weight, topic_bias = self._topic_normals()
        shares = [p.trust * p.posterior.shares + (1 - p.trust) * self._trained for p in parts]
        arrays = {
            "weight": weight @ prior.basis.T,
            "bias": bias,
            "classifier_weight": prior.settings.classifier_weight,
            "opinion_offset": opinion_offset(self._trained),
            "sharpness": [part.sharpness for part in parts],
            "trust": [part.trust for part in parts],
            "topic_weight": topic_weight,
            "part_bias": topic_bias + np.log(sizes),
            "shares": np.average(shares, 0, sizes) * (self._trained > 0),
        }
        tensors = {name: torch.tensor(v, dtype=torch.float32) for name, v in arrays.items()}
        return AdaptedHead(tensors | self.knowledge.embedder.state_dict(prefix="embedder.")).cpu()

    def probabilities(self, inputs: Evidence) -> np.ndarray:
        """What the adapted run would predict. It does not look at the labels of `inputs`."""
        head = self.head()
        columns = (inputs.e, np.exp(inputs.log_p), inputs.topics)
        chunks = (torch.tensor(column, dtype=torch.float32).split(1024) for column in columns)
        return torch.cat([head(*chunk) for chunk in zip(*chunks, strict=True)]).numpy()

    @property
    def _trained(self) -> np.ndarray:
        return self.knowledge.trained_shares

    def _topic_normals(self) -> tuple[np.ndarray, np.ndarray]:
        """Each part's topics as a Normal, all with one variance: a weight and a bias."""
        topics = [self.evidence.topics[part.rows].astype(np.float64) for part in self.parts]
        centres = np.stack([rows.mean(0) for rows in topics])
        squares = sum(np.square(rows - rows.mean(0)).sum() for rows in topics)
        variance = squares / max(self.evidence.topics.size, 1) + 1e-3
        return centres / variance, -np.square(centres).sum(1) / (2 * variance)


def _fit_part(
    knowledge: Knowledge,
    evidence: Evidence,
    rows: np.ndarray,
    solve: Callable[[Observed], Posterior] | None,
) -> Part:
    part, facts = evidence.take(rows), knowledge.facts
    observed = knowledge.observed(part)
    expects_shares = facts.have_alike_shares or knowledge.known_shares is not None
    posterior = solve(observed) if solve else infer(observed, expects_shares)
    log_weights = knowledge.observed(part.without_labels()).log_weights(posterior)
    sharpness = _sharpness(log_weights, confidence=np.exp(part.log_p.max(1)).mean())
    caution: Caution | None = None
    if np.count_nonzero(part.y != UNKNOWN) < LABELS_TO_TRUST * len(log_weights):
        if _is_far(knowledge.prior, posterior):
            caution = "far"
        elif facts.rehearsal and facts.rehearsal.adapted < facts.rehearsal.plain:
            caution = "no gain"
    return Part(rows, posterior, sharpness, caution)


def _is_far(prior: DomainPrior, posterior: Posterior) -> bool:
    expected = np.sqrt((prior.B + prior.class_variance).sum())
    return bool(posterior.distance > FAR * expected)


def _sharpness(log_weights: np.ndarray, confidence: float) -> float:
    """A fitted mixture is too sure of itself. Soften it, but not below the plain `confidence`."""
    low, high = LEAST_SHARPNESS, 1.0
    for _ in range(_BISECTIONS):
        middle = np.sqrt(low * high)
        is_too_soft = softmax(middle * log_weights, 0).max(0).mean() < confidence
        low, high = (middle, high) if is_too_soft else (low, middle)
    return float(high)
