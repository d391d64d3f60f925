"""MMD-AAE: an adversarial autoencoder whose codes are aligned (Li, Pan, Wang and Kot, 2018)."""

import math
from typing import cast

import pyro
import pyro.distributions as dist
import torch
from torch import nn

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.inference.missing import observe_known
from pyro_dg.models.base import Problem
from pyro_dg.models.erm import ERMModel
from pyro_dg.nets.adversary import Adversary
from pyro_dg.nets.mmd import mean_pairwise_mmd
from pyro_dg.nets.network import Network
from pyro_dg.nets.settings import EncoderSettings

PRIOR_SCALE = math.sqrt(0.5)  # a variance of 1


class MMDAAEModel(ERMModel):
    """A code must keep what the features hold, look like a Laplace draw, and hide the domain.

    code = to_code(features(x))
    y     ~ classifier(code)
    prior ~ adversary(code), adversary(draw)    which is which; the encoder gets this reversed
    slope             that of the adversary, which must stay gentle
    reconstruction    the squared error of decoder(code)
    mmd               the distance between two domains' codes
    """

    auxiliary = frozenset({"y", "prior", "slope", "reconstruction", "mmd"})
    skips_unknown_labels = True

    def __init__(self, problem: Problem, settings: EncoderSettings):
        super().__init__(problem, settings)
        dim, (to_features, _) = settings.latent_dim, self.encoder
        self.decoder = nn.Linear(dim, cast(Network, to_features).out_features)
        self.adversary = Adversary(dim, 2)

    def forward(self, batch: Batch) -> None:
        pyro.module("model", self)
        to_features, to_code = self.encoder
        features = to_features(batch.x_aug)
        code = to_code(features)
        errors = self.decoder(code) - features.detach()  # or the target would shrink to nothing
        zero = torch.zeros((), dtype=code.dtype, device=code.device)
        draw = dist.Laplace(zero, zero + PRIOR_SCALE).sample(code.shape)
        is_draw = torch.arange(2, device=code.device).expand(*batch.y.shape, 2)
        guess, slope = self.adversary(torch.stack([code, draw], dim=-2), is_draw)
        with batch.domain_plate(), batch.example_plate():
            observe_known("y", self.classifier(code), batch.y)
            pyro.sample("prior", guess.to_event(1), obs=is_draw)
            pyro.factor("slope", -slope.sum(-1))
            pyro.factor("reconstruction", -errors.square().mean(-1))
        if batch.by_domain:
            pyro.factor("mmd", -batch.size * mean_pairwise_mmd(code))
