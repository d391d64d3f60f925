"""A model in which each example comes from one of a few domains that nobody has recorded."""

import pyro
import pyro.distributions as dist
import torch
from torch import nn

import pyro_dg


class LatentDomainModel(pyro_dg.Model):
    """An input is made of what it shows, and of its domain's style.

    k ~ Categorical(shares)         the domain, summed out
    z ~ N(0, I)                     what an input shows
    x ~ likelihood(z, styles[k])
    y ~ classifier(z)               auxiliary
    """

    classifies_from = ("z",)
    topic_site = "k"  # predictions report its probabilities

    def __init__(self, problem, settings):
        super().__init__(problem, settings)
        dim = settings.latent_dim
        self.shares = nn.Parameter(torch.zeros(settings.latent_domains))
        self.styles = nn.Embedding(settings.latent_domains, dim)
        self.likelihood = pyro_dg.Likelihood(2 * dim, problem.x_shape, settings)
        self.classifier = pyro_dg.Classifier(dim, len(problem.classes))

    def forward(self, batch):
        pyro.module("model", self)
        zeros = batch.x.new_zeros(self.settings.latent_dim)
        with batch.domain_plate(), batch.example_plate():
            k = pyro.sample(
                "k", dist.Categorical(logits=self.shares), infer={"enumerate": "parallel"}
            )
            z = pyro.sample("z", dist.Normal(zeros, 1.0).to_event(1))
            pyro.sample("x", self.likelihood(z, self.styles(k)), obs=batch.x)
            pyro_dg.observe_known("y", self.classifier(z), batch.y)

    def logits(self, batch, latents):
        return self.classifier(latents["z"]).logits


class LatentDomainGuide(pyro_dg.Guide):
    """q(z | x). There is no site k: given z, its posterior is exact."""

    def __init__(self, model):
        super().__init__(model)
        self.encoder = model.new_class_encoder()
        self.q_z = pyro_dg.NormalHead(self.encoder.out_features, model.settings.latent_dim)

    def forward(self, batch):
        pyro.module("guide", self)
        with batch.domain_plate(), batch.example_plate():
            pyro.sample("z", self.q_z(self.encoder(batch.x_aug)))


class LatentDomain(pyro_dg.AutoencoderMethod):
    model = LatentDomainModel
    guide = LatentDomainGuide

    latent_domains: int = 3
    """How many values k has."""
    gamma: float = 1000.0
    """Weight of the class term."""

    def weights(self):
        return {"y": self.gamma}
