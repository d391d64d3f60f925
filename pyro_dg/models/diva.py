"""DIVA: the domain-invariant variational autoencoder (Ilse et al., 2019)."""

from collections.abc import Mapping

import pyro
from torch import Tensor

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.inference.conditional_prior import ConditionalPrior, Shares
from pyro_dg.inference.given import given, predict_given
from pyro_dg.kinds.networks import Likelihood
from pyro_dg.models.base import Model, Problem
from pyro_dg.models.priors import StandardNormal
from pyro_dg.nets.heads import Classifier
from pyro_dg.nets.settings import AutoencoderSettings


class DIVAModel(Model):
    """An input is made of its class, its observed domain, and what is left.

    y, d  ~ p(y), p(d)                the label and the domain, which are given
    z_y   ~ N(class_prior(y))
    z_d   ~ N(domain_prior(d))
    z_x   ~ N(0, I)
    x     ~ likelihood(z_d, z_y, z_x)
    y_aux ~ classifier(z_y)           auxiliary: the term y
    d_aux ~ domain_classifier(z_d)    auxiliary: the term d
    """

    auxiliary = frozenset({"y", "d"})
    classifies_from = ("z_y",)
    style_site = "z_d"

    def __init__(self, problem: Problem, settings: AutoencoderSettings):
        super().__init__(problem, settings)
        dim = settings.latent_dim
        self.p_y, self.p_d = problem.outcome.marginal(), Shares(problem.domain_counts)
        self.class_prior = problem.outcome.conditional_prior(dim)
        self.domain_prior = ConditionalPrior(problem.domain_counts, dim)
        self.residual_prior = StandardNormal(dim)
        self.likelihood = Likelihood(3 * dim, problem.x_shape, settings)
        self.classifier = problem.outcome.head(dim, settings.label_smoothing)
        self.domain_classifier = Classifier(dim, len(problem.domains))

    def forward(self, batch: Batch) -> None:
        pyro.module("model", self)
        with batch.domain_plate(), batch.example_plate():
            y = given("y", self.p_y(), batch.y)
            d = given("d", self.p_d(), batch.d)
            z_y = pyro.sample("z_y", self.class_prior(y, batch.has_all_labels))
            z_d = pyro.sample("z_d", self.domain_prior(d, batch.has_all_domains))
            z_x = pyro.sample("z_x", self.residual_prior())
            pyro.sample("x", self.likelihood(z_d, z_y, z_x), obs=batch.x)
            predict_given("y", self.classifier(z_y), batch.y)
            predict_given("d", self.domain_classifier(z_d), batch.d)

    def logits(self, batch: Batch, latents: Mapping[str, Tensor]) -> Tensor:
        return self.classifier(latents["z_y"]).logits
