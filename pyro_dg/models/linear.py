"""Logistic or ridge regression, with a Normal prior on its coefficients."""

import math
from collections.abc import Mapping

import pyro
import pyro.distributions as dist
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
from pyro_dg.nets.regression import as_logits
from pyro_dg.nets.settings import EncoderSettings

_CURVATURE = 0.1
"""A usual p (1 - p). It sets only how fast training converges, and not to what."""
_NEARLY_NORMAL = math.log(100)


class LinearSettings(EncoderSettings):
    prior_precision: float = Field(1.0, gt=0)
    """Of the Normal prior on each coefficient of a scaled feature."""


class LinearModel(Model):
    """Training finds the mode of the posterior.

    coefficients ~ Normal(0, 1 / prior_precision)
    y ~ Categorical(softmax(coefficients x + intercepts))

    For a number, it is ridge regression:

    coefficients ~ Normal(0, noise^2 / prior_precision)
    y ~ Normal(coefficients x + intercept, noise^2)
    """

    auxiliary = frozenset({"y", "coefficients"})
    skips_unknown_labels = True

    def __init__(self, problem: Problem, settings: LinearSettings):
        super().__init__(problem, settings)
        [features], numbers = problem.input_shape, problem.numbers
        counts = torch.tensor([numbers.count] if numbers else problem.class_counts)
        self.precision_per_example = settings.prior_precision / counts.sum().item()
        self.encoder = encoder([nn.Dropout(settings.input_dropout)], problem.input_shape)
        curvature = 1.0 if numbers else _CURVATURE
        self.whitening = Whitening(features, self.precision_per_example / curvature)
        self.whitened = nn.Parameter(torch.zeros(len(counts), features))
        self.intercepts = nn.Parameter(counts.clamp(min=0.5).log().log_softmax(0))
        self.log_noise = nn.Parameter(torch.zeros(())) if numbers else None

    @property
    def coefficients(self) -> Tensor:
        """[classes or 1, features]"""
        return self.whitening(self.whitened)

    def forward(self, batch: Batch) -> None:
        pyro.module("model", self)
        coefficients = self.coefficients
        noise = 1.0 if self.log_noise is None else self.log_noise.exp()
        share_of_prior = batch.size * self.precision_per_example
        pyro.factor("coefficients", -share_of_prior * (coefficients / noise).square().sum() / 2)
        with batch.domain_plate(), batch.example_plate():
            sums = F.linear(self.encoder(batch.x_aug), coefficients, self.intercepts)
            if self.log_noise is None:
                observe_known(
                    "y", SmoothedCategorical(sums, self.settings.label_smoothing), batch.y
                )
            else:
                observe_known("y", dist.Normal(sums[..., 0], noise), batch.y)

    def logits(self, batch: Batch, latents: Mapping[str, Tensor]) -> Tensor:
        sums = F.linear(self.encoder(batch.x_aug), self.coefficients, self.intercepts)
        if self.log_noise is None:
            return sums
        return as_logits(
            sums[..., 0], self.log_noise, torch.full_like(self.log_noise, _NEARLY_NORMAL)
        )
