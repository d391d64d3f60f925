"""MMLD: a mixture of multiple latent domains (Matsuura and Harada, 2020)."""

from collections.abc import Iterable

import pyro
import torch
from pydantic import Field

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.inference.missing import observe_known
from pyro_dg.models.aligning.styles import Style, StyleClusters
from pyro_dg.models.base import Problem
from pyro_dg.models.erm import ERMModel
from pyro_dg.nets.adversary import Adversary
from pyro_dg.nets.settings import EncoderSettings


class MMLDSettings(EncoderSettings):
    pseudo_domains: int = Field(3, ge=2)
    """How many clusters of styles stand in for the domains."""


class MMLDModel(ERMModel):
    """DANN without domain labels: clusters of styles stand in for the domains.

    y        ~ classifier(encoder(x))
    pseudo_d ~ adversary(encoder(x))    the cluster of style(x); the encoder gets this reversed
    slope      that of the adversary, which must stay gentle
    entropy    that of the classifier's prediction
    """

    auxiliary = frozenset({"y", "pseudo_d", "slope", "entropy"})
    skips_unknown_labels = True

    def __init__(self, problem: Problem, settings: MMLDSettings):
        super().__init__(problem, settings)
        self.adversary = Adversary(settings.latent_dim, settings.pseudo_domains)
        self.style = Style(self.encoder, problem.x_shape)
        self.clusters = StyleClusters(
            len(problem.classes), self.style.width, settings.pseudo_domains
        )

    def forward(self, batch: Batch) -> None:
        pyro.module("model", self)
        features = self.encoder(batch.x_aug)
        prediction = self.classifier(features)
        pseudo_d = self.clusters(self.style(batch.x), batch.y)
        guess, slope = self.adversary(features, pseudo_d)
        with batch.domain_plate(), batch.example_plate():
            observe_known("y", prediction, batch.y)
            pyro.factor("entropy", -prediction.entropy())
            with pyro.poutine.scale(scale=self.clusters.balancing_weights[pseudo_d]):
                observe_known("pseudo_d", guess, pseudo_d)
            pyro.factor("slope", -slope)

    def find_pseudo_domains(self, batches: Iterable[Batch]) -> None:
        self.style.refresh()
        parts = [(self.style(batch.x)[0], batch.y[0], batch.d[0]) for batch in batches]
        styles, y, d = map(torch.cat, zip(*parts, strict=True))
        _, domain, sizes = d.unique(return_inverse=True, return_counts=True)
        draws = 1 / sizes[domain] if self.problem.balances_domains else torch.ones_like(d).float()
        self.clusters.fit(styles, y, draws)
