"""Group distributionally robust optimization (Sagawa et al., 2020)."""

import pyro
import torch
from pydantic import Field
from torch import Tensor

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.inference.missing import observe_known
from pyro_dg.models.base import Problem
from pyro_dg.models.erm import ERMModel
from pyro_dg.models.robust.parts import cross_entropy
from pyro_dg.nets.settings import EncoderSettings


class GroupDROSettings(EncoderSettings):
    eta: float = Field(0.01, ge=0)
    """How fast a domain's weight follows its loss: the step of the exponentiated gradient."""


class GroupDROModel(ERMModel):
    """An adversary mixes the domains, and moves its weights q towards those that do worst.

    y     ~ classifier(encoder(x))
    worst   what the loss under q exceeds the plain mean by; with y, it makes sum_d q_d loss_d
    """

    auxiliary = frozenset({"y", "worst"})
    skips_unknown_labels = True

    settings: GroupDROSettings
    log_q: Tensor

    def __init__(self, problem: Problem, settings: GroupDROSettings):
        super().__init__(problem, settings)
        self.register_buffer("log_q", torch.zeros(len(problem.domains)))

    def forward(self, batch: Batch) -> None:
        pyro.module("model", self)
        prediction = self.classifier(self.encoder(batch.x_aug))
        with batch.domain_plate(), batch.example_plate():
            observe_known("y", prediction, batch.y)
            if batch.by_domain:
                losses = cross_entropy(prediction, batch.y)
                if self.training:
                    self.raise_the_worst(losses.detach(), batch)
                pyro.factor("worst", (1 - self.relative_weights(batch)) * losses)

    def raise_the_worst(self, losses: Tensor, batch: Batch) -> None:
        labelled = batch.is_labelled.sum(1)
        risks, has_risk = losses.sum(1) / labelled.clamp(min=1), labelled > 0
        # Against the step's mean, so that a domain gains nothing by merely being drawn.
        excess = (risks - risks.sum() / has_risk.sum().clamp(min=1)) * has_risk
        self.log_q.index_add_(0, batch.d[:, 0], self.settings.eta * excess)

    def relative_weights(self, batch: Batch) -> Tensor:
        """[domain, 1]: q of each row, scaled to a mean of 1 over the rows that have a label."""
        has_risk = batch.is_labelled.any(1, keepdim=True)
        log_q = self.log_q[batch.d[:, :1]].where(has_risk, torch.finfo(self.log_q.dtype).min)
        q = (log_q - log_q.max()).exp()
        return q * has_risk.sum() / q.sum()
