"""DIVA: the domain-invariant variational autoencoder (Ilse et al., 2019)."""

from collections.abc import Mapping

import pyro
from torch import Tensor

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.inference.conditional_prior import ConditionalPrior
from pyro_dg.inference.missing import observe_known
from pyro_dg.kinds.networks import Likelihood
from pyro_dg.models.base import Model, Problem
from pyro_dg.models.priors import StandardNormal
from pyro_dg.nets.heads import Classifier
from pyro_dg.nets.settings import AutoencoderSettings


class DIVAModel(Model):
    """An input is made of its class, its observed domain, and what is left.

    z_y ~ N(class_prior(y))
    z_d ~ N(domain_prior(d))
    z_x ~ N(0, I)
    x   ~ likelihood(z_d, z_y, z_x)
    y   ~ classifier(z_y)           auxiliary
    d   ~ domain_classifier(z_d)    auxiliary
    """

    auxiliary = frozenset({"y", "d"})
    classifies_from = ("z_y",)
    style_site = "z_d"

    def __init__(self, problem: Problem, settings: AutoencoderSettings):
        super().__init__(problem, settings)
        dim = settings.latent_dim
        self.class_prior = problem.outcome.conditional_prior(dim)
        self.domain_prior = ConditionalPrior(problem.domain_counts, dim)
        self.residual_prior = StandardNormal(dim)
        self.likelihood = Likelihood(3 * dim, problem.x_shape, settings)
        self.classifier = problem.outcome.head(dim, settings.label_smoothing)
        self.domain_classifier = Classifier(dim, len(problem.domains))

    def forward(self, batch: Batch) -> None:
        pyro.module("model", self)
        with batch.domain_plate(), batch.example_plate():
            z_y = pyro.sample("z_y", self.class_prior(batch.y, batch.has_all_labels))
            z_d = pyro.sample("z_d", self.domain_prior(batch.d, batch.has_all_domains))
            z_x = pyro.sample("z_x", self.residual_prior())
            pyro.sample("x", self.likelihood(z_d, z_y, z_x), obs=batch.x)
            observe_known("y", self.classifier(z_y), batch.y)
            observe_known("d", self.domain_classifier(z_d), batch.d)

    def logits(self, batch: Batch, latents: Mapping[str, Tensor]) -> Tensor:
        return self.classifier(latents["z_y"]).logits
