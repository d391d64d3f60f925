"""A network with random effects for each domain."""

import math
from collections.abc import Mapping

import pyro
import pyro.distributions as dist
import torch
from pydantic import Field
from torch import Tensor, nn

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.inference.missing import observe_known
from pyro_dg.models.base import Model, Problem
from pyro_dg.models.effects import design_of
from pyro_dg.nets.regression import Regressor, as_logits
from pyro_dg.nets.settings import EncoderSettings

FIRST_SCALE = 0.3


class MixedSettings(EncoderSettings):
    slopes: int = Field(4, ge=0)
    """Learnt features on which each domain has a slope of its own."""


class MixedModel(Model):
    """The network's f(x) holds in all domains, and each domain departs from it linearly.

    for each domain:
        u ~ Normal(0, scales)        an intercept, a slope on f(x), and slopes on features h(x)
        for each example:
            y ~ StudentT(df, f(x) + u . [1, f(x), h(x)], noise(x))
    """

    skips_unknown_labels = True
    undecayed = ("log_scales",)

    def __init__(self, problem: Problem, settings: MixedSettings):
        super().__init__(problem, settings)
        encoder, dim = self.new_class_encoder(), settings.latent_dim
        self.encoder = nn.Sequential(encoder, nn.Linear(encoder.out_features, dim))
        self.regressor = Regressor(dim)
        self.projection = nn.Parameter(torch.randn(dim, settings.slopes) / math.sqrt(dim))
        self.log_scales = nn.Parameter(torch.full((2 + settings.slopes,), math.log(FIRST_SCALE)))

    @property
    def scales(self) -> Tensor:
        return self.log_scales.exp()

    def forward(self, batch: Batch) -> None:
        pyro.module("model", self)
        features, zeros = self.encoder(batch.x_aug), torch.zeros_like(self.log_scales)
        # As a multivariate Normal, its KL from the guide's has a closed form.
        prior = dist.MultivariateNormal(zeros, scale_tril=self.scales.diag(), validate_args=False)
        with batch.domain_plate():
            u = pyro.sample("u", prior)
            with batch.example_plate():
                effect = (u * self.design(features)).sum(-1)
                observe_known("y", self.regressor(features, offset=effect), batch.y)

    def design(self, features: Tensor) -> Tensor:
        """[1, f(x), h(x)]"""
        f = self.regressor.location(features).squeeze(-1)
        return design_of(f, features @ self.projection)

    def logits(self, batch: Batch, latents: Mapping[str, Tensor]) -> Tensor:
        """At a new domain. Integrating its effects out adds their variance to the noise's."""
        features = self.encoder(batch.x_aug)
        loc, log_scale, log_excess = self.regressor(features).logits.unbind(-1)
        of_effects = (self.scales * self.design(features)).square().sum(-1)
        return as_logits(loc, ((2 * log_scale).exp() + of_effects).log() / 2, log_excess)
