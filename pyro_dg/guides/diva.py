"""DIVA's guide."""

import pyro
from torch import nn

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.guides.base import Guide
from pyro_dg.kinds.networks import StyleEncoder
from pyro_dg.models.diva import DIVAModel
from pyro_dg.nets.heads import NormalHead


class DIVAGuide(Guide):
    """q(z_y | x) q(z_d | x) q(z_x | x)."""

    def __init__(self, model: DIVAModel):
        super().__init__(model)
        dim = model.settings.latent_dim
        self.class_encoder = model.new_class_encoder()
        self.style_encoder = StyleEncoder(model.problem.x_shape, model.settings, ["z_d", "z_x"])
        self.q_z_y: nn.Module = NormalHead(self.class_encoder.out_features, dim)
        self.q_z_d: nn.Module = NormalHead(self.style_encoder.out_features, dim)
        self.q_z_x: nn.Module = NormalHead(self.style_encoder.out_features, dim)

    def forward(self, batch: Batch) -> None:
        pyro.module("guide", self)
        with batch.domain_plate(), batch.example_plate():
            pyro.sample("z_y", self.q_z_y(self.class_encoder(batch.x_aug)))
            features = self.style_encoder(batch.x)
            pyro.sample("z_d", self.q_z_d(features["z_d"]))
            pyro.sample("z_x", self.q_z_x(features["z_x"]))
