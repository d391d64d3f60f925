"""Logistic regression with a Normal prior on its coefficients."""

from collections.abc import Mapping

import pyro
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.inference.missing import observe_known
from pyro_dg.models.base import Model, Problem
from pyro_dg.nets.distributions import SmoothedCategorical
from pyro_dg.nets.encoders import encoder
from pyro_dg.nets.features import Whitening
from pyro_dg.nets.settings import EncoderSettings

_CURVATURE = 0.1
"""A usual p (1 - p). It sets only how fast training converges, and not to what."""


class LinearSettings(EncoderSettings):
    prior_precision: float = Field(1.0, gt=0)
    """Of the Normal prior on each coefficient of a scaled feature."""


class LinearModel(Model):
    """Training finds the mode of the posterior.

    coefficients ~ Normal(0, 1 / prior_precision)
    y ~ Categorical(softmax(coefficients x + intercepts))
    """

    auxiliary = frozenset({"y", "coefficients"})
    skips_unknown_labels = True

    def __init__(self, problem: Problem, settings: LinearSettings):
        super().__init__(problem, settings)
        [features], counts = problem.input_shape, torch.tensor(problem.class_counts)
        self.precision_per_example = settings.prior_precision / sum(problem.class_counts)
        self.encoder = encoder([nn.Dropout(settings.input_dropout)], problem.input_shape)
        self.whitening = Whitening(features, self.precision_per_example / _CURVATURE)
        self.whitened = nn.Parameter(torch.zeros(len(counts), features))
        self.intercepts = nn.Parameter(counts.clamp(min=0.5).log().log_softmax(0))

    @property
    def coefficients(self) -> Tensor:
        """[classes, features]"""
        return self.whitening(self.whitened)

    def forward(self, batch: Batch) -> None:
        pyro.module("model", self)
        coefficients = self.coefficients
        share_of_prior = batch.size * self.precision_per_example
        pyro.factor("coefficients", -share_of_prior * coefficients.square().sum() / 2)
        with batch.domain_plate(), batch.example_plate():
            logits = F.linear(self.encoder(batch.x_aug), coefficients, self.intercepts)
            observe_known("y", SmoothedCategorical(logits, self.settings.label_smoothing), batch.y)

    def logits(self, batch: Batch, latents: Mapping[str, Tensor]) -> Tensor:
        return F.linear(self.encoder(batch.x_aug), self.coefficients, self.intercepts)
