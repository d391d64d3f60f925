"""A guide of a new domain's effects, with free parameters for SVI to fit."""

import pyro
import pyro.distributions as dist
import torch
from torch import nn

from pyro_dg.models.new_domain import DomainBatch, NewDomainModel, Posterior


class NewDomainGuide(nn.Module):
    """q(b) q(c | b) q(pi), with parameters of their own for each domain.

    They begin at the model's `start`, or without one at the prior.
    """

    def __init__(self, model: NewDomainModel):
        super().__init__()
        start = model.start or _prior_of(model)
        self.b_loc = nn.Parameter(start.b.clone())
        self.b_log_scale = nn.Parameter(start.b_variance.log() / 2)
        self.c_loc = nn.Parameter(start.c.clone())
        self.c_log_scale = nn.Parameter(start.c_variance.log() / 2)
        self.c_slope = nn.Parameter(start.c_slope.clone())
        self.log_alpha = nn.Parameter(start.alpha.log())

    def forward(self, batch: DomainBatch) -> None:
        pyro.module("guide", self)
        with batch.domain_plate():
            b = pyro.sample("b", dist.Normal(self.b_loc, self.b_log_scale.exp()).to_event(1))
            c_loc = self.c_loc + self.c_slope * (b - self.b_loc).unsqueeze(-2)
            pyro.sample("c", dist.Normal(c_loc, self.c_log_scale.exp()).to_event(2))
            pyro.sample("pi", dist.Dirichlet(self.log_alpha.exp()))


def _prior_of(model: NewDomainModel) -> Posterior:
    none = torch.zeros_like(model.mu)
    parts = (none[0], model.B, none, model.C + none, none, model.alpha)
    return Posterior(*(part.expand(model.domains, 1, *part.shape) for part in parts))
