"""All that a run keeps of its sources in order to adapt. It is `domain_prior.safetensors`."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import torch
from pydantic import BaseModel

from pyro_dg.datasets.examples import UNKNOWN, Examples, Splits, indices_by
from pyro_dg.models.new_domain import DomainPrior, NewDomainSettings
from pyro_dg.newdomain.adaptation.embedded import EmbeddedInputs
from pyro_dg.newdomain.adaptation.posterior import Observed
from pyro_dg.newdomain.adaptation.prior import fit_prior, source_distances
from pyro_dg.newdomain.adaptation.rehearsal import Rehearsal, rehearse
from pyro_dg.newdomain.adaptation.sources import EmbeddedSources
from pyro_dg.prediction.embedding import Embedder
from pyro_dg.prediction.heads import within
from pyro_dg.prediction.predictor import Predictor
from pyro_dg.runs.folder import DOMAIN_PRIOR, RunFolder

ALIKE_SHARES = 0.1
"""The mean total variation, beyond chance, up to which the sources' class shares are alike."""
KNOWN_SHARES_CONCENTRATION = 1e7
_ARRAYS = ("basis", "mu", "B", "class_variance", "shares")


class SourceSummary(BaseModel):
    taken_from: Literal["domains", "groups", "topics", "default"]
    """What stood for the sources. With "default" there was only one."""
    count: int
    distance: float | None
    """How far a source lies from the others: the median, and then the greatest."""
    greatest_distance: float | None
    have_alike_shares: bool
    rehearsal: Rehearsal | None


@dataclass(frozen=True, eq=False)
class SourceModel:
    embedder: Embedder
    source_prior: DomainPrior
    summary: SourceSummary
    known_shares: np.ndarray | None = None
    """The new domain's class shares, if the user has given them."""
    classifier_reliability: float = 1.0
    added_concentration: float = 0.0

    @property
    def trained_shares(self) -> np.ndarray:
        return self.source_prior.shares

    @property
    def prior(self) -> DomainPrior:
        prior = self.source_prior
        changes = {
            "classifier_weight": self.classifier_reliability * prior.settings.classifier_weight
        }
        changes["concentration"] = prior.settings.concentration + self.added_concentration
        if self.known_shares is not None:
            prior = replace(prior, shares=self.known_shares)
            changes["concentration"] = KNOWN_SHARES_CONCENTRATION
        return prior.with_settings(**changes)

    def given_labels(self, embedded: EmbeddedInputs) -> Self:
        """A classifier that gets the domain's labels wrong loses weight.

        Labels that lack a class were probably picked. As far as they are all that there is, each
        class of the prior weighs as much as they do.
        """
        y, settings = embedded.y[embedded.y != UNKNOWN], self.source_prior.settings
        right = np.sum(embedded.log_p.argmax(1) == embedded.y)
        lacks_a_class = len(np.unique(y)) < np.count_nonzero(self.trained_shares)
        weight = len(y) * settings.label_weight * settings.example_weight
        return replace(
            self,
            classifier_reliability=float(right + 1) / (len(y) + 1),
            added_concentration=float(
                lacks_a_class * weight * (len(y) / max(len(embedded), 1)) ** 2
            ),
        )

    def observed(self, embedded: EmbeddedInputs) -> Observed:
        return Observed.of(self.prior, embedded, self.trained_shares)

    @classmethod
    def fit(cls, predictor: Predictor, splits: Splits) -> Self:
        """From the labelled source examples. It draws from no random stream of the caller's."""
        labelled = _labelled_sources(splits)
        sources = EmbeddedSources.of(predictor, labelled)
        shares = predictor.class_prior.double().cpu().numpy()
        alike = have_alike_shares(labelled.y, labelled.d)
        prior, summary = fit_source_prior(sources.e, sources.y, sources.d, shares, alike)
        summary = summary.model_copy(update={"taken_from": sources.taken_from})
        return cls(sources.embedder.to(predictor.device), prior, summary)

    def write(self, folder: RunFolder) -> None:
        tensors = {name: torch.from_numpy(getattr(self.source_prior, name)) for name in _ARRAYS}
        tensors |= self.embedder.state_dict(prefix="embedder.")
        notes = {
            "settings": self.source_prior.settings.model_dump(),
            "facts": self.summary.model_dump(),
        }
        folder.write_tensors(DOMAIN_PRIOR, tensors, **notes)

    @classmethod
    def read(cls, folder: RunFolder, device: torch.device) -> Self:
        tensors, notes = folder.read_tensors(DOMAIN_PRIOR)
        with folder.reading(DOMAIN_PRIOR):
            arrays = {name: tensors[name].numpy() for name in _ARRAYS}
            prior = DomainPrior(**arrays, settings=NewDomainSettings(**notes["settings"]))
            embedder = Embedder(within(tensors, "embedder")).to(device)
            return cls(embedder, prior, SourceSummary(**notes["facts"]))


def fit_source_prior(
    e: np.ndarray, y: np.ndarray, d: np.ndarray, shares: np.ndarray, alike_shares: bool
) -> tuple[DomainPrior, SourceSummary]:
    """From embeddings with their classes and sources, and the class `shares` of training."""
    settings, rehearsal = rehearse(e, y, d, shares)
    prior = fit_prior(e, y, d, shares, settings)
    distances = source_distances(prior, e, y, d)
    summary = SourceSummary(
        taken_from="domains" if len(distances) else "default",
        count=max(len(distances), 1),
        distance=np.median(distances) if len(distances) else None,
        greatest_distance=max(distances, default=None),
        have_alike_shares=alike_shares,
        rehearsal=rehearsal,
    )
    return prior, summary


def have_alike_shares(y: np.ndarray, d: np.ndarray) -> bool:
    counts = np.stack([np.bincount(y[rows], minlength=y.max() + 1) for rows in indices_by(d)])
    sizes, pooled = counts.sum(1, keepdims=True), counts.sum(0) / len(y)
    by_chance = np.sqrt(2 / np.pi * pooled * (1 - pooled) / sizes)
    return bool((np.abs(counts / sizes - pooled) - by_chance).sum(1).mean() / 2 < ALIKE_SHARES)


def _labelled_sources(splits: Splits) -> Examples:
    val, train = splits.val, splits.train
    columns = ("rows", "y", "d", "paths", "groups", "splits", "schemes")
    joined: dict[str, Any] = {
        name: np.concatenate([getattr(val, name), getattr(train, name)]) for name in columns
    }
    both = replace(train, flags=None, **joined)  # the splits share one store
    return both.take(both.y != UNKNOWN)
