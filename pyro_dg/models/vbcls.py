"""VBCLS: variational Bayesian inference under conditional and label shift (Liu et al., 2021)."""

from collections.abc import Mapping

import pyro
import pyro.distributions as dist
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from pyro_dg.datasets.examples import UNKNOWN
from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.inference.conditional_prior import Shares, log_frequencies
from pyro_dg.inference.given import given, predict_given
from pyro_dg.inference.missing import observe_known
from pyro_dg.kinds.networks import Likelihood
from pyro_dg.models.base import Model, Problem
from pyro_dg.models.priors import StandardNormal
from pyro_dg.nets.distributions import SmoothedCategorical
from pyro_dg.nets.heads import DomainBranches, joined
from pyro_dg.nets.settings import AutoencoderSettings


class VBCLSSettings(AutoencoderSettings):
    posterior_alignment: bool = True
    """Train the classifier under each domain's own class prior (Eq. 8)."""
    label_consistency: bool = True
    """Pull q(z | x, y_hat) and q(z | x, y) together: the term L_y_hat."""
    most_branches: int | None = Field(64, ge=1)
    """Of more domains than this, each decodes through a learnt blend of this many branches."""


class VBCLSModel(Model):
    """One prior for all domains aligns their codes; each domain draws inputs its own way.

    d       ~ p(d)                        the domain, which is given
    y       ~ p(y | d)                    the label, likewise. Its shares shift with the domain
    y_hat                                 logits of a pseudo-label, which the guide supplies
    z       ~ N(0, I)                     L1
    x       ~ likelihood_d(z, y)          L2
    y_prior ~ Categorical(y_hat)          CE1, auxiliary
    y_aux   ~ classifier(z, y_hat), moved to p(y | d)    CE2, auxiliary: the term y
    """

    auxiliary = frozenset({"y_hat", "y_prior", "y", "L_y_hat"})
    classifies_from = ("y_hat", "z")

    settings: VBCLSSettings
    prior_shift: Tensor

    def __init__(self, problem: Problem, settings: VBCLSSettings):
        super().__init__(problem, settings)
        dim, classes = settings.latent_dim, len(problem.classes)
        self.p_d, self.p_y = Shares(problem.domain_counts), Shares(problem.class_counts)
        self.code_prior = StandardNormal(dim)
        self.branches = DomainBranches(
            len(problem.domains), dim + classes, 2 * dim, settings.most_branches
        )
        self.likelihood = Likelihood(2 * dim, problem.x_shape, settings)
        self.classifier = nn.Linear(dim + classes, classes)
        pooled = self.p_y.logits
        by_domain = log_frequencies(problem.class_counts_by_domain)
        # An unknown domain is -1, and so finds no shift in the last row.
        shift = torch.cat([by_domain, pooled[None]]) - pooled
        self.register_buffer("prior_shift", shift, persistent=False)

    def forward(self, batch: Batch) -> None:
        pyro.module("model", self)
        smoothing = self.settings.label_smoothing
        with batch.domain_plate(), batch.example_plate():
            d = given("d", self.p_d(), batch.d)
            y = given("y", dist.Categorical(logits=self.p_y.logits + self.prior_shift[d]), batch.y)
            y_hat = pyro.sample("y_hat", self._no_prior())
            z = pyro.sample("z", self.code_prior())
            code = self.branches(joined(z, label_vector(y, y_hat)), d)
            pyro.sample("x", self.likelihood(code), obs=batch.x)
            observe_known("y_prior", SmoothedCategorical(y_hat, smoothing), batch.y)
            logits = self.logits(batch, {"y_hat": y_hat, "z": z})
            shift = self.prior_shift[d] if self.settings.posterior_alignment else None
            predict_given("y", SmoothedCategorical(logits, smoothing, shift), batch.y)

    def logits(self, batch: Batch, latents: Mapping[str, Tensor]) -> Tensor:
        return self.classifier(joined(latents["z"], pseudo_label(latents["y_hat"])))

    def _no_prior(self) -> dist.TorchDistribution:
        zeros = torch.zeros_like(self.prior_shift[0])
        return dist.Normal(zeros, zeros + 1).to_event(1).mask(False)


def pseudo_label(y_hat: Tensor) -> Tensor:
    """Detached, so that the label-prior network learns from its own cross-entropy alone."""
    return y_hat.detach().softmax(-1)


def label_vector(y: Tensor, y_hat: Tensor) -> Tensor:
    """The one-hot label, or the pseudo-label where the label is unknown."""
    one_hot = F.one_hot(y.clamp(min=0), y_hat.shape[-1]).to(y_hat.dtype)
    return torch.where((y == UNKNOWN).unsqueeze(-1), pseudo_label(y_hat), one_hot)
