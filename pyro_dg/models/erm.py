"""Empirical risk minimization, or Deep-All: one classifier on the pooled domains."""

from collections.abc import Mapping

import pyro
from torch import Tensor, nn

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.inference.missing import observe_known
from pyro_dg.models.base import Model, Problem
from pyro_dg.nets.settings import EncoderSettings


class ERMModel(Model):
    """y ~ classifier(encoder(x)): the layers through which HDUVA predicts, and nothing else."""

    skips_unknown_labels = True

    def __init__(self, problem: Problem, settings: EncoderSettings):
        super().__init__(problem, settings)
        encoder, dim = self.new_class_encoder(), settings.latent_dim
        self.encoder = nn.Sequential(encoder, nn.Linear(encoder.out_features, dim))
        self.classifier = problem.outcome.head(dim, settings.label_smoothing)

    def forward(self, batch: Batch) -> None:
        pyro.module("model", self)
        with batch.domain_plate(), batch.example_plate():
            observe_known("y", self.classifier(self.encoder(batch.x_aug)), batch.y)

    def logits(self, batch: Batch, latents: Mapping[str, Tensor]) -> Tensor:
        return self.classifier(self.encoder(batch.x_aug)).logits
