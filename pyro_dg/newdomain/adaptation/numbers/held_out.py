"""Domains that a network did not train on, as the model of a new domain sees them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from pyro_dg.datasets.examples import Examples, indices_by
from pyro_dg.models.effects import EffectsBatch
from pyro_dg.newdomain.adaptation.sources import fit_embedder
from pyro_dg.outcomes.numbers.calibration import WITHIN
from pyro_dg.prediction.embedding import Embedder
from pyro_dg.prediction.predictor import Predictor

MOST_DOMAINS = 64
MOST_OF_A_DOMAIN = 256
_MOST_EMBEDDED = 2048


@dataclass(frozen=True, eq=False)
class HeldOutDomain:
    """A random sample of one domain's labelled examples."""

    name: str
    e: np.ndarray
    view_sizes: list[int]
    logits: np.ndarray
    """Before any calibration. Like `y`, in the units of the final model."""
    y: np.ndarray

    def calibrated(self, predictor: Predictor) -> Self:
        logits = predictor.calibration(torch.as_tensor(self.logits, device=predictor.device), None)
        return replace(self, logits=logits.cpu().numpy())

    @property
    def plain_errors(self) -> np.ndarray:
        return self.y - self.logits[:, 0]

    @property
    def errors(self) -> np.ndarray:
        """Of the values from which adapting starts."""
        return self.y - self.logits[:, WITHIN]

    @property
    def batch(self) -> EffectsBatch:
        """Values and labels count from the mean that this domain's network was trained on."""
        _, log_scale, *_, mean, value = torch.tensor(self.logits).double().T
        e, y = (torch.tensor(own).double() for own in (self.e, self.y))
        return EffectsBatch(value - mean, log_scale.exp(), e, y - mean, torch.ones_like(y))


def unit_embedder(predictor: Predictor, train: Examples) -> Embedder:
    """Each view has a mean squared length of 1, so that one prior suits every fold's network."""
    sample = train.take(np.sort(np.random.default_rng(0).permutation(len(train))[:_MOST_EMBEDDED]))
    embedder, features, _ = fit_embedder(predictor, sample, has_two_views=True)
    views = embedder([features]).split(embedder.view_sizes, -1)
    for view, components in zip(
        views, (embedder.components, embedder.own_components), strict=False
    ):
        assert components is not None
        components /= view.square().sum(-1).mean().sqrt().clamp(min=1e-3)
    return embedder.to(predictor.device)


def held_out_domains(
    predictor: Predictor, embedder: Embedder, held: Examples, logits: np.ndarray, y: np.ndarray
) -> list[HeldOutDomain]:
    rng, usable = np.random.default_rng(0), np.flatnonzero(held.is_labelled & (held.d >= 0))
    pools = indices_by(held.d[usable]) if len(usable) else []
    found = []
    for place in rng.permutation(len(pools))[:MOST_DOMAINS]:
        rows = usable[rng.permutation(pools[place])[:MOST_OF_A_DOMAIN]]
        e = predictor.outputs(held.take(rows), labels_only=True, embed=embedder).embeddings
        assert e is not None
        name = held.domains[held.d[rows[0]]]
        found.append(HeldOutDomain(name, e, embedder.view_sizes, logits[rows], y[rows]))
    return found
