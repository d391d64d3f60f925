"""A Bayesian last layer: an encoder's weights are fitted, and the classifier's have a posterior."""

import pyro
import pyro.distributions as dist
import torch
from pyro.infer.autoguide import AutoLowRankMultivariateNormal
from torch import nn

import pyro_dg


class LastLayerModel(pyro_dg.Model):
    """w ~ N(0, I), once for all examples; y ~ Categorical(softmax(w [encoder(x), 1]))."""

    auxiliary = frozenset()  # y is in the bound, which is on log p(y | x)
    classifies_from = ("w",)

    def __init__(self, problem, settings):
        super().__init__(problem, settings)
        encoder = self.new_class_encoder()
        self.encoder = nn.Sequential(encoder, nn.Linear(encoder.out_features, settings.latent_dim))
        self.register_buffer("zeros", torch.zeros(settings.latent_dim + 1, len(problem.classes)))

    def draw_weights(self):
        return pyro.sample("w", dist.Normal(self.zeros, 1.0).to_event(2))

    def forward(self, batch):
        pyro.module("model", self)
        logits = self.logits(batch, {"w": self.draw_weights()})
        with batch.domain_plate(), batch.example_plate():
            pyro_dg.observe_known("y", dist.Categorical(logits=logits), batch.y)

    def logits(self, batch, latents):
        w = latents["w"]
        return self.encoder(batch.x_aug) @ w[:-1] + w[-1]


class LastLayerGuide(pyro_dg.Guide):
    def __init__(self, model):
        super().__init__(model)
        # At a network's learning rate, a scale would not get far from Pyro's start of 0.1.
        autoguide = AutoLowRankMultivariateNormal(model.draw_weights, init_scale=0.5)
        self.q_w = pyro_dg.AutoPosterior(autoguide)

    def forward(self, batch):
        pyro.module("guide", self)
        self.q_w()


class LastLayer(pyro_dg.Method):
    model = LastLayerModel
    guide = LastLayerGuide
