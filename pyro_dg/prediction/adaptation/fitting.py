"""From evidence to a posterior for each part of the new domain, and how far to trust it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import torch
from scipy.special import softmax

from pyro_dg.datasets.examples import UNKNOWN, indices_by
from pyro_dg.prediction.adaptation.evidence import Evidence
from pyro_dg.prediction.adaptation.head import AdaptedHead
from pyro_dg.prediction.adaptation.knowledge import Knowledge
from pyro_dg.prediction.adaptation.parts import split_by_topic
from pyro_dg.prediction.adaptation.posterior import (
    Observed,
    Posterior,
    has_usual_shares,
    highest_peak,
    infer,
    opinion_offset,
)

Caution = Literal["no gain", "far"]

CAUTIOUS_TRUST = 0.1
LABELS_TO_TRUST = 2
"""With this many labels for each class, on average, the domain speaks for itself."""
FAR = 1.8
"""A multiple of the distance that the prior expects."""
FAR_WITHOUT_SHARES = 1.25
"""The same, where no class shares can be expected, and so less tells the classes apart."""
VOUCHED_PULL = 5.0
LEAST_SHARPNESS = 0.16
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
        knowledge, domains = knowledge.taught_by(evidence), indices_by(evidence.domains)
        parts = [part for rows in domains for part in _fit_domain(knowledge, evidence, rows, solve)]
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


def _fit_domain(
    knowledge: Knowledge,
    evidence: Evidence,
    rows: np.ndarray,
    solve: Callable[[Observed], Posterior] | None,
) -> list[Part]:
    domain, prior = evidence.take(rows), knowledge.prior
    y = np.where(domain.y == UNKNOWN, domain.log_p.argmax(1), domain.y)
    parts = [rows[part] for part in indices_by(split_by_topic(domain.topics, y))]
    observed = [knowledge.observed(evidence.take(part)) for part in parts]
    expects_shares = knowledge.facts.have_alike_shares or knowledge.known_shares is not None
    posteriors = [solve(part) if solve else infer(part, expects_shares) for part in observed]
    limit = FAR if expects_shares else FAR_WITHOUT_SHARES
    remoteness = [posterior.remoteness(prior) for posterior in posteriors]
    nearest, is_near = np.argmin(remoteness), min(remoteness) <= limit
    if len(parts) > 1 and is_near and has_usual_shares(observed[nearest], posteriors[nearest]):
        # A part that the run understands vouches for the class shares of its siblings.
        limit *= 2
        posteriors = (
            posteriors if solve else [highest_peak(o, True, VOUCHED_PULL) for o in observed]
        )
    return [
        _judged(knowledge, evidence, part, posterior, is_far=posterior.remoteness(prior) > limit)
        for part, posterior in zip(parts, posteriors, strict=True)
    ]


def _judged(
    knowledge: Knowledge, evidence: Evidence, rows: np.ndarray, posterior: Posterior, is_far: bool
) -> Part:
    part, rehearsal = evidence.take(rows), knowledge.facts.rehearsal
    log_weights = knowledge.observed(part.without_labels()).log_weights(posterior)
    sharpness = _sharpness(log_weights, confidence=np.exp(part.log_p.max(1)).mean())
    caution: Caution | None = None
    if np.count_nonzero(part.y != UNKNOWN) < LABELS_TO_TRUST * len(log_weights):
        if is_far:
            caution = "far"
        elif rehearsal and rehearsal.adapted < rehearsal.plain:
            caution = "no gain"
    return Part(rows, posterior, sharpness, caution)


def _sharpness(log_weights: np.ndarray, confidence: float) -> float:
    """A fitted mixture is too sure of itself. Soften it, but not below the plain `confidence`."""
    low, high = LEAST_SHARPNESS, 1.0
    for _ in range(_BISECTIONS):
        middle = np.sqrt(low * high)
        is_too_soft = softmax(middle * log_weights, 0).max(0).mean() < confidence
        low, high = (middle, high) if is_too_soft else (low, middle)
    return float(high)
