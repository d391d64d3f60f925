"""A sample of the labelled source examples, as embeddings, from which a prior is learnt."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import torch
from torch import Tensor

from pyro_dg.datasets.examples import Examples, indices_by
from pyro_dg.newdomain.adaptation.subdomains import split_by_topic
from pyro_dg.prediction.embedding import Embed, Embedder, NoEmbedding
from pyro_dg.prediction.predictor import Predictor

SAMPLE = 4096
FEWEST_IN_A_CELL = 4
FEWEST_IN_A_GROUP = 10

TakenFrom = Literal["domains", "groups", "topics", "default"]


@dataclass(frozen=True, eq=False)
class EmbeddedSources:
    embedder: Embedder
    e: np.ndarray
    y: np.ndarray
    d: np.ndarray
    taken_from: TakenFrom
    """What stands for the sources in `d`."""

    @classmethod
    def of(cls, predictor: Predictor, labelled: Examples, has_two_views: bool = False) -> Self:
        sample = _even_sample(labelled)
        # Features are many times as wide as embeddings, so only those of a few are ever held.
        few = np.sort(np.random.default_rng(0).permutation(len(sample))[:SAMPLE])
        embedder, features, topics = fit_embedder(predictor, sample.take(few), has_two_views)
        if len(few) == len(sample):
            e = embedder([features])
        else:
            e, topics = _embedded(predictor, sample, deepcopy(embedder).to(predictor.device))
        taken_from, d = _sources_of(sample, topics)
        return cls(embedder, e.numpy(), sample.y, d, taken_from)


def fit_embedder(
    predictor: Predictor, sample: Examples, has_two_views: bool
) -> tuple[Embedder, Tensor, np.ndarray | None]:
    """With the sample's features, side by side, and any topics."""
    widths: list[int] = []

    def side_by_side(blocks: Sequence[Tensor]) -> Tensor:
        widths[:] = [block.shape[-1] for block in blocks]
        return torch.cat(list(blocks), -1)

    features, topics = _embedded(predictor, sample, side_by_side)
    widths = widths[:-1] if predictor.kind.has_features else widths
    count = sum(widths)
    own = features[:, count:] if has_two_views and predictor.kind.has_features else None
    return Embedder.fitted(features[:, :count], widths, own), features, topics


def _embedded(
    predictor: Predictor, examples: Examples, embed: Embed
) -> tuple[Tensor, np.ndarray | None]:
    """With their topics, if the model has any."""
    outputs = predictor.outputs(examples, labels_only=True, embed=embed)
    embeddings = torch.as_tensor(outputs.embeddings)
    if not embeddings.isfinite().all():
        raise NoEmbedding("The run's networks give values that are not finite. Train again.")
    return embeddings, outputs.topics


def _even_sample(sources: Examples) -> Examples:
    """As many of each class in each domain as there is room for."""
    cells = indices_by((sources.d + 1) * len(sources.classes) + sources.y)
    ranks, rng = np.zeros(len(sources)), np.random.default_rng(0)
    for rows in cells:
        ranks[rows] = rng.permutation(len(rows))
    chosen = np.argsort(ranks, kind="stable")[: max(SAMPLE, FEWEST_IN_A_CELL * len(cells))]
    return sources.take(np.sort(chosen))


def _sources_of(sample: Examples, topics: np.ndarray | None) -> tuple[TakenFrom, np.ndarray]:
    """The domains, or else the groups, each split further by its topics."""
    taken_from: TakenFrom
    taken_from, d = "domains", sample.d
    if len(np.unique(d)) == 1:
        _, groups, sizes = np.unique(sample.groups, return_inverse=True, return_counts=True)
        are_useful = len(sizes) > 1 and np.median(sizes) >= FEWEST_IN_A_GROUP
        taken_from, d = ("groups", groups) if are_useful else ("topics", d)
    parts = np.zeros_like(d)
    if topics is not None:
        for rows in indices_by(d):
            parts[rows] = split_by_topic(topics[rows], sample.y[rows])
    d = np.unique(d * (parts.max() + 1) + parts, return_inverse=True)[1]
    return taken_from if d.any() else "default", d
