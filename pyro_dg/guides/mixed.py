"""The guide of `mixed`."""

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor, nn

from pyro_dg.datasets.examples import UNKNOWN
from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.guides.base import Guide
from pyro_dg.models.mixed import MixedModel


class MixedGuide(Guide):
    """A Normal with a full covariance for each source's effects. Any other domain gets the prior.

    The means sum to zero, as they do at the optimum, so f(x) learns all that the sources share.
    """

    is_amortized = False
    undecayed = ("means", "log_diagonals", "couplings")

    def __init__(self, model: MixedModel):
        super().__init__(model)
        counts, scales = torch.tensor(model.problem.domain_counts), model.scales.detach()
        self.means = nn.Parameter(torch.zeros(len(counts), len(scales)))
        self.log_diagonals = nn.Parameter(scales.log() - counts.log1p()[:, None] / 2)
        self.couplings = nn.Parameter(torch.zeros(len(counts), len(scales), len(scales)))

    def forward(self, batch: Batch) -> None:
        pyro.module("guide", self)
        with batch.domain_plate():
            pyro.sample("u", self.posterior(batch.d[:, :1]))

    def posterior(self, d: Tensor) -> dist.MultivariateNormal:
        """Of the effects of the domains `d`."""
        prior = self.model.scales.detach().diag()
        unit = self.couplings[d].tril(-1) + torch.eye(len(prior), device=d.device)
        tril = unit * self.log_diagonals[d].exp().unsqueeze(-2)
        is_source = (d != UNKNOWN).unsqueeze(-1)
        mean = (self.means[d] - self.means.mean(0)) * is_source
        tril = tril.where(is_source.unsqueeze(-1), prior)
        return dist.MultivariateNormal(mean, scale_tril=tril, validate_args=False)
