"""All that a run keeps of its sources in order to adapt. It is `domain_prior.safetensors`."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from pydantic import BaseModel

from pyro_dg.datasets.examples import UNKNOWN, Examples, Splits, indices_by
from pyro_dg.models.new_domain import DomainPrior
from pyro_dg.newdomain.adaptation.prior import fit_prior_in_views
from pyro_dg.newdomain.adaptation.sources import EmbeddedSources, TakenFrom
from pyro_dg.prediction.embedding import Embedder
from pyro_dg.prediction.heads import within
from pyro_dg.prediction.predictor import Predictor
from pyro_dg.runs.folder import DOMAIN_PRIOR, RunFolder

ALIKE_SHARES = 0.1
"""The mean total variation, beyond chance, up to which the sources' class shares are alike."""
_ARRAYS = {"basis": "basis", "mu": "mu", "B": "B", "class_variance": "C", "shares": "shares"}
"""Each field of the prior, under its name in the file."""


class SourceSummary(BaseModel):
    taken_from: TakenFrom
    """What stood for the sources. With "default" there was only one."""
    count: int
    have_alike_shares: bool


@dataclass(frozen=True, eq=False)
class SourceModel:
    embedder: Embedder
    prior: DomainPrior
    summary: SourceSummary

    def given(self, **facts: Any) -> Self:
        """With more that is known to the prior."""
        return replace(self, prior=replace(self.prior, **facts))

    @classmethod
    def fit(cls, predictor: Predictor, splits: Splits) -> Self:
        """From the labelled source examples. It draws from no random stream of the caller's."""
        labelled = _labelled_sources(splits)
        sources = EmbeddedSources.of(predictor, labelled, has_two_views=True)
        shares, sizes = predictor.class_prior.double().cpu().numpy(), sources.embedder.view_sizes
        summary = SourceSummary(
            taken_from=sources.taken_from,
            count=len(np.unique(sources.d)),
            have_alike_shares=have_alike_shares(labelled.y, labelled.d),
        )
        prior = fit_prior_in_views(sources.e, sources.y, sources.d, shares, sizes)
        prior = replace(prior, have_alike_shares=summary.have_alike_shares)
        return cls(sources.embedder.to(predictor.device), prior, summary)

    def write(self, folder: RunFolder) -> None:
        tensors = {name: torch.tensor(getattr(self.prior, own)) for name, own in _ARRAYS.items()}
        tensors |= self.embedder.state_dict(prefix="embedder.")
        folder.write_tensors(DOMAIN_PRIOR, tensors, facts=self.summary.model_dump())

    @classmethod
    def read(cls, folder: RunFolder, device: torch.device) -> Self:
        tensors, notes = folder.read_tensors(DOMAIN_PRIOR)
        with folder.reading(DOMAIN_PRIOR):
            embedder = Embedder(within(tensors, "embedder")).to(device)
            summary = SourceSummary(**notes["facts"])
            arrays: dict[str, Any] = {own: tensors[name].numpy() for name, own in _ARRAYS.items()}
            prior = DomainPrior(
                **arrays,
                second_view=sum(embedder.view_sizes[1:]),
                have_alike_shares=summary.have_alike_shares,
            )
            return cls(embedder, prior, summary)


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
    both = replace(
        train, flags=None, texts=None, digests=None, **joined
    )  # the splits share one store
    return both.take(both.y != UNKNOWN)
