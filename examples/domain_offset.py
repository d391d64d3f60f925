"""A model of feature vectors in which each domain adds an offset of its own."""

import pyro
import pyro.distributions as dist
import torch
from torch import nn

import pyro_dg


class OffsetModel(pyro_dg.Model):
    """u ~ N(0, I) for each domain; x ~ N(u + mean(y), scale) for each of its examples."""

    classifies_from = ("u",)

    def __init__(self, problem, settings):
        super().__init__(problem, settings)
        self.means = nn.Parameter(torch.zeros(len(problem.classes), *problem.x_shape))
        self.log_scale = nn.Parameter(torch.zeros(problem.x_shape))

    def forward(self, batch):
        pyro.module("model", self)
        with batch.domain_plate():
            u = pyro.sample("u", dist.Normal(torch.zeros_like(self.log_scale), 1.0).to_event(1))
            with batch.example_plate():
                # The class is summed out, so the bound is on log p(x).
                classes = dist.Categorical(
                    logits=batch.x.new_zeros(*batch.y.shape, len(self.means))
                )
                components = self.components(u).expand(classes.logits.shape)
                pyro.sample("x", dist.MixtureSameFamily(classes, components), obs=batch.x)
                logits = self.logits(batch, {"u": u})
                pyro_dg.observe_known("y", dist.Categorical(logits=logits), batch.y)

    def components(self, u):
        return dist.Normal(u.unsqueeze(-2) + self.means, self.log_scale.exp()).to_event(1)

    def logits(self, batch, latents):
        return self.components(latents["u"]).log_prob(batch.x.unsqueeze(-2))


class OffsetGuide(pyro_dg.Guide):
    """q(u | the domain's inputs): near their mean, and the surer the more there are."""

    def __init__(self, model):
        super().__init__(model)
        self.log_precision = nn.Parameter(torch.zeros(model.problem.x_shape))

    def forward(self, batch):
        pyro.module("guide", self)
        residual = batch.x.mean(1, keepdim=True) - self.model.means.mean(0)  # [domain, 1, features]
        evidence = batch.domain_sizes.unsqueeze(-1) * self.log_precision.exp()
        q_u = dist.Normal(residual * evidence / (1 + evidence), (1 + evidence).rsqrt())
        with batch.domain_plate():
            pyro.sample("u", q_u.to_event(1))


class DomainOffset(pyro_dg.Method):
    model = OffsetModel
    guide = OffsetGuide

    @classmethod
    def default_preset(cls, inputs):
        return super().default_preset(inputs) | {"learning_rate": 0.05, "weight_decay": 0.0}
