"""From embedded inputs to a posterior for each part of the new domain, and to a head."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pyro_dg.datasets.examples import UNKNOWN, indices_by
from pyro_dg.guides.amortized import AmortizedGuide, Inference
from pyro_dg.models.new_domain import DomainBatch, DomainPrior, NewDomainModel, Posterior
from pyro_dg.nets.new_domain.sweeps import Fit
from pyro_dg.newdomain.adaptation.embedded import EmbeddedInputs
from pyro_dg.newdomain.adaptation.own_guides import GuideLike, fitted_posterior, resolved
from pyro_dg.newdomain.adaptation.source_model import SourceModel
from pyro_dg.newdomain.adaptation.subdomains import split_by_topic
from pyro_dg.prediction.heads import AdaptedHead, adapted_head

_PAIRS_AT_ONCE = 2**18


@dataclass(frozen=True, eq=False)
class Part:
    """A domain, or one of its hidden sub-domains."""

    rows: np.ndarray
    """Its rows among the embedded inputs."""
    posterior: Posterior
    p: np.ndarray
    """Each input's probabilities in the light of the others, and so of their class shares."""
    amortized: tuple[AmortizedGuide, Inference] | None
    """None if a guide of the user's gave the posterior."""


@dataclass(frozen=True, eq=False)
class Adaptation:
    source_model: SourceModel
    embedded: EmbeddedInputs
    parts: list[Part]

    @classmethod
    def fitted(
        cls, source_model: SourceModel, embedded: EmbeddedInputs, guide: GuideLike | None = None
    ) -> Self:
        """Each domain apart, and each of its sub-domains."""
        parts, guide = [], resolved(guide)
        for rows in indices_by(embedded.domains):
            y, log_p = embedded.y[rows], embedded.log_p[rows]
            hidden = split_by_topic(
                embedded.topics[rows], np.where(y == UNKNOWN, log_p.argmax(1), y)
            )
            parts += [
                _fit(source_model.prior, embedded, rows[own], guide) for own in indices_by(hidden)
            ]
        return cls(source_model, embedded, parts)

    @property
    def p(self) -> np.ndarray:
        """That of its parts, with a row for each embedded input."""
        p = np.zeros(self.embedded.log_p.shape, np.float32)
        for part in self.parts:
            p[part.rows] = part.p
        return p

    def head(self) -> AdaptedHead:
        """For later inputs. It allows for the shift, but not for the sample's class shares."""
        prior, parts = self.source_model.prior, self.parts
        assumed = prior.shares if prior.known_shares is None else prior.known_shares
        shares = torch.tensor(assumed * (prior.shares > 0))
        weight, bias = map(
            torch.stack, zip(*(_normal(prior, p.posterior) for p in parts), strict=True)
        )
        sizes = torch.tensor([self.embedded.weights[part.rows].sum() for part in parts])
        topic_weight, topic_bias = map(torch.tensor, self._topic_normals())
        tensors = {
            "weight": weight @ torch.tensor(prior.basis).T,
            "bias": bias + shares.clamp(min=1e-30).log(),
            "topic_weight": topic_weight,
            "part_bias": topic_bias + sizes.log(),
            "shares": shares / shares.sum(),
        }
        tensors |= self._answering(tensors["shares"]) | self.source_model.embedder.state_dict(
            prefix="embedder."
        )
        return adapted_head({name: values.float().cpu() for name, values in tensors.items()})

    def _answering(self, shares: Tensor) -> dict[str, Tensor]:
        prior, ones = self.source_model.prior, torch.ones(len(self.parts))
        if not (amortized := [part.amortized for part in self.parts if part.amortized]):
            return {
                "classifier_weight": torch.tensor(prior.settings.classifier_weight),
                "log_prior_offset": torch.tensor(prior.log_prior_offset),
                "sharpness": ones,
                "trust": ones,
            }
        fits = zip(*(inference.sweep.fit for _, inference in amortized), strict=True)
        trained = torch.tensor(prior.shares)
        return {
            "basis": torch.tensor(prior.basis),
            "selection": torch.eye(len(trained))[trained > 0],
            "prior_ratios": shares / trained.clamp(min=1e-30),
            **{f"fit.{name}": torch.cat(own) for name, own in zip(Fit._fields, fits, strict=True)},
            **amortized[0][0].networks.sweeps.classifier.state_dict(prefix="classifier."),
        }

    def _topic_normals(self) -> tuple[np.ndarray, np.ndarray]:
        """Each part's topics as a Normal, all with one variance: a weight and a bias."""
        topics = [self.embedded.topics[part.rows].astype(np.float64) for part in self.parts]
        centres = np.stack([rows.mean(0) for rows in topics])
        squares = sum(np.square(rows - rows.mean(0)).sum() for rows in topics)
        variance = squares / max(self.embedded.topics.size, 1) + 1e-3
        return centres / variance, -np.square(centres).sum(1) / (2 * variance)


@torch.no_grad()
def answers_of(head: AdaptedHead, inputs: EmbeddedInputs) -> Tensor:
    """What a run with this head predicts, each input by itself."""
    columns, size = (
        (inputs.e, np.exp(inputs.log_p), inputs.topics),
        _PAIRS_AT_ONCE // head.bias.numel() + 1,
    )
    chunks = (
        torch.tensor(c, dtype=torch.float32, device=head.bias.device).split(size) for c in columns
    )
    return torch.cat([head.probabilities(*chunk) for chunk in zip(*chunks, strict=True)]).cpu()


def as_batch(prior: DomainPrior, embedded: EmbeddedInputs) -> DomainBatch:
    """As one domain."""
    columns = (embedded.e, embedded.log_p, embedded.y, embedded.weights)
    return DomainBatch.of(prior, *(torch.tensor(column)[None] for column in columns))


def _fit(prior: DomainPrior, embedded: EmbeddedInputs, rows: np.ndarray, guide: GuideLike) -> Part:
    model, batch = NewDomainModel(prior), as_batch(prior, embedded.take(rows))
    is_amortized = getattr(guide, "func", guide) is AmortizedGuide  # perhaps with other weights
    amortized = guide(model) if is_amortized else AmortizedGuide(model)
    inference = amortized.infer(batch)
    if is_amortized:
        return Part(rows, inference.posterior, inference.p[0].numpy(), (amortized, inference))
    model.start = inference.posterior
    posterior = fitted_posterior(guide, model, batch)
    return Part(rows, posterior, model.responsibilities(batch, posterior)[0].float().numpy(), None)


def _normal(prior: DomainPrior, posterior: Posterior) -> tuple[Tensor, Tensor]:
    """`weight @ e + bias` is each class's expected log-density, but for what all classes share."""
    centres, T = torch.tensor(prior.mu) + posterior.effect[0, 0], prior.settings.temperature
    return centres / T, -(centres.square() + posterior.variance[0, 0]).sum(1) / (2 * T)
