"""The guide of a new domain's effects."""

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor, nn

from pyro_dg.models.new_domain import DomainBatch, NewDomainModel


class NewDomainGuide(nn.Module):
    """q(b) q(c | b) q(pi), with parameters of their own for each domain. They start at the prior.

    The examples fix the sum b + c_k, and so the further b goes, the less is left for c_k.
    Given the classes, this family holds the exact posterior.
    """

    def __init__(self, model: NewDomainModel):
        super().__init__()

        def for_each_domain(start: Tensor) -> nn.Parameter:
            return nn.Parameter(start.expand(model.domains, 1, *start.shape).clone())

        self.b_loc = for_each_domain(torch.zeros_like(model.B))
        self.b_log_scale = for_each_domain(model.B.log() / 2)
        self.c_loc = for_each_domain(torch.zeros_like(model.mu))
        self.c_log_scale = for_each_domain(model.C.log().expand_as(model.mu) / 2)
        self.c_slope = for_each_domain(torch.zeros_like(model.mu))
        self.log_alpha = for_each_domain(model.alpha.log())

    def forward(self, batch: DomainBatch) -> None:
        pyro.module("guide", self)
        with batch.domain_plate():
            b = pyro.sample("b", dist.Normal(self.b_loc, self.b_log_scale.exp()).to_event(1))
            c_loc = self.c_loc + self.c_slope * (b - self.b_loc).unsqueeze(-2)
            pyro.sample("c", dist.Normal(c_loc, self.c_log_scale.exp()).to_event(2))
            pyro.sample("pi", dist.Dirichlet(self.log_alpha.exp()))
