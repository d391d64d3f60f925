"""From embedded inputs to a posterior for each part of the new domain, and how far to trust it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import torch
from scipy.special import softmax

from pyro_dg.datasets.examples import UNKNOWN, indices_by
from pyro_dg.newdomain.adaptation.embedded import EmbeddedInputs
from pyro_dg.newdomain.adaptation.posterior import (
    Observed,
    Posterior,
    best_optimum,
    has_usual_shares,
    infer,
    log_prior_offset,
)
from pyro_dg.newdomain.adaptation.source_model import SourceModel
from pyro_dg.newdomain.adaptation.subdomains import split_by_topic
from pyro_dg.prediction.heads import AdaptedHead

Caution = Literal["no gain", "far"]

CAUTIOUS_TRUST = 0.1
LABELS_TO_TRUST = 2
"""With this many labels for each class, on average, the adapted answers count in full."""
FAR = 1.8
"""A multiple of the distance that the prior expects."""
FAR_WITHOUT_SHARES = 1.25
"""The same, where no class shares can be expected, and so less tells the classes apart."""
SIBLING_SHARE_PENALTY = 5.0
LEAST_SHARPNESS = 0.16


@dataclass(frozen=True, eq=False)
class Part:
    """A domain, or one of its hidden sub-domains."""

    rows: np.ndarray
    """Its rows among the embedded inputs."""
    posterior: Posterior
    sharpness: float
    caution: Caution | None

    @property
    def trust(self) -> float:
        return CAUTIOUS_TRUST if self.caution else 1.0


@dataclass(frozen=True, eq=False)
class Adaptation:
    source_model: SourceModel
    embedded: EmbeddedInputs
    parts: list[Part]

    @classmethod
    def fitted(
        cls,
        source_model: SourceModel,
        embedded: EmbeddedInputs,
        solve: Callable[[Observed], Posterior] | None = None,
    ) -> Self:
        """Each domain apart. `solve` replaces the closed-form updates."""
        source_model, domains = source_model.given_labels(embedded), indices_by(embedded.domains)
        parts = [
            part for rows in domains for part in _fit_domain(source_model, embedded, rows, solve)
        ]
        return cls(source_model, embedded, parts)

    def head(self) -> AdaptedHead:
        prior, parts = self.source_model.prior, self.parts
        weight, bias = map(np.stack, zip(*(p.posterior.linear(prior) for p in parts), strict=True))
        sizes = np.array([self.embedded.weights[part.rows].sum() for part in parts])
        topic_weight, topic_bias = self._topic_normals()
        shares = [p.trust * p.posterior.shares + (1 - p.trust) * self._trained for p in parts]
        arrays = {
            "weight": weight @ prior.basis.T,
            "bias": bias,
            "classifier_weight": prior.settings.classifier_weight,
            "log_prior_offset": log_prior_offset(self._trained),
            "sharpness": [part.sharpness for part in parts],
            "trust": [part.trust for part in parts],
            "topic_weight": topic_weight,
            "part_bias": topic_bias + np.log(sizes),
            "shares": np.average(shares, 0, sizes) * (self._trained > 0),
        }
        tensors = {name: torch.tensor(v, dtype=torch.float32) for name, v in arrays.items()}
        return AdaptedHead(
            tensors | self.source_model.embedder.state_dict(prefix="embedder.")
        ).cpu()

    def probabilities(self, inputs: EmbeddedInputs) -> np.ndarray:
        """What the adapted run would predict. It does not look at the labels of `inputs`."""
        head = self.head()
        columns = (inputs.e, np.exp(inputs.log_p), inputs.topics)
        chunks = (torch.tensor(column, dtype=torch.float32).split(1024) for column in columns)
        return torch.cat(
            [head.probabilities(*chunk) for chunk in zip(*chunks, strict=True)]
        ).numpy()

    @property
    def _trained(self) -> np.ndarray:
        return self.source_model.trained_shares

    def _topic_normals(self) -> tuple[np.ndarray, np.ndarray]:
        """Each part's topics as a Normal, all with one variance: a weight and a bias."""
        topics = [self.embedded.topics[part.rows].astype(np.float64) for part in self.parts]
        centres = np.stack([rows.mean(0) for rows in topics])
        squares = sum(np.square(rows - rows.mean(0)).sum() for rows in topics)
        variance = squares / max(self.embedded.topics.size, 1) + 1e-3
        return centres / variance, -np.square(centres).sum(1) / (2 * variance)


def _fit_domain(
    source_model: SourceModel,
    embedded: EmbeddedInputs,
    rows: np.ndarray,
    solve: Callable[[Observed], Posterior] | None,
) -> list[Part]:
    domain, prior = embedded.take(rows), source_model.prior
    y = np.where(domain.y == UNKNOWN, domain.log_p.argmax(1), domain.y)
    parts = [rows[part] for part in indices_by(split_by_topic(domain.topics, y))]
    observed = [source_model.observed(embedded.take(part)) for part in parts]
    expects_shares = source_model.summary.have_alike_shares or source_model.known_shares is not None
    posteriors = [solve(part) if solve else infer(part, expects_shares) for part in observed]
    limit = FAR if expects_shares else FAR_WITHOUT_SHARES
    relative_distance = [posterior.relative_distance(prior) for posterior in posteriors]
    nearest, is_near = np.argmin(relative_distance), min(relative_distance) <= limit
    if len(parts) > 1 and is_near and has_usual_shares(observed[nearest], posteriors[nearest]):
        # Usual class shares in the part nearest to the sources are assumed of all parts.
        limit *= 2
        posteriors = (
            posteriors
            if solve
            else [best_optimum(o, True, SIBLING_SHARE_PENALTY) for o in observed]
        )
    return [
        _with_caution(
            source_model,
            embedded,
            part,
            posterior,
            is_far=posterior.relative_distance(prior) > limit,
        )
        for part, posterior in zip(parts, posteriors, strict=True)
    ]


def _with_caution(
    source_model: SourceModel,
    embedded: EmbeddedInputs,
    rows: np.ndarray,
    posterior: Posterior,
    is_far: bool,
) -> Part:
    part, rehearsal = embedded.take(rows), source_model.summary.rehearsal
    log_weights = source_model.observed(part.without_labels()).log_weights(posterior)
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
    from scipy.optimize import brentq

    def surplus(sharpness: float) -> float:
        return softmax(sharpness * log_weights, 0).max(0).mean() - confidence

    if surplus(LEAST_SHARPNESS) >= 0:
        return LEAST_SHARPNESS
    return brentq(surplus, LEAST_SHARPNESS, 1, xtol=1e-4) if surplus(1) > 0 else 1.0
