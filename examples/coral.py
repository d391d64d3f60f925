"""Deep CORAL (Sun and Saenko, 2016): make the domains' features alike in mean and covariance."""

import pyro
import torch

import pyro_dg


class CORALModel(pyro_dg.ERMModel):
    def forward(self, batch):
        pyro.module("model", self)
        features = self.encoder(batch.x_aug)  # [domain, batch, features]
        with batch.domain_plate(), batch.example_plate():
            pyro_dg.observe_known("y", self.classifier(features), batch.y)
        if batch.by_domain:
            moments = torch.stack([torch.cat([f.mean(0), f.T.cov().ravel()]) for f in features])
            pyro.factor("coral", -batch.size * moments.var(0, correction=0).mean())


class CORAL(pyro_dg.ERM):
    model = CORALModel

    gamma: float = 1.0
    """Weight of the distance between the domains, site coral."""

    def weights(self):
        return {"coral": self.gamma}

    def needs(self):
        return pyro_dg.Needs(rows_by_domain=True, two_domains=True)
