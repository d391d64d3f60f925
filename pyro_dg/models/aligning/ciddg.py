"""CIDDG: conditional invariant adversarial networks (Li, Tian, Gong et al., 2018)."""

import pyro
import torch
from torch import Tensor

from pyro_dg.datasets.examples import UNKNOWN
from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.inference.missing import observe_known
from pyro_dg.models.base import Problem
from pyro_dg.models.erm import ERMModel
from pyro_dg.nets.adversary import Adversary, ClassAdversaries
from pyro_dg.nets.settings import EncoderSettings


class CIDDGModel(ERMModel):
    """The features must hide the domain within each class, however common the class is there.

    y            ~ classifier(encoder(x))
    d_given_y    ~ class_adversaries[y](encoder(x))
    d_normalized ~ adversary(encoder(x))               an example counts as 1 / p(y | d)
    slope    those of the adversaries, which must stay gentle

    The encoder gets both adversaries' gradients reversed.
    """

    auxiliary = frozenset({"y", "d_given_y", "d_normalized", "slope"})
    skips_unknown_labels = True

    balancing_weights: Tensor
    """[domain, class]: what makes a domain's classes equally common, with a mean of 1."""

    def __init__(self, problem: Problem, settings: EncoderSettings):
        super().__init__(problem, settings)
        dim, domains = settings.latent_dim, len(problem.domains)
        self.class_adversaries = ClassAdversaries(len(problem.classes), dim, domains)
        self.adversary = Adversary(dim, domains)
        counts = torch.tensor(problem.class_counts_by_domain)
        even_counts = counts.sum(1, keepdim=True) / (counts > 0).sum(1, keepdim=True)
        # A guessed label may name a class that no labelled example of its domain has.
        balancing_weights = torch.where(counts > 0, even_counts / counts, 1.0)
        self.register_buffer("balancing_weights", balancing_weights, persistent=False)

    def forward(self, batch: Batch) -> None:
        pyro.module("model", self)
        features = self.encoder(batch.x_aug)
        d = batch.d.where(batch.is_labelled, UNKNOWN)
        within_class = self.class_adversaries(features, batch.y, d)
        overall = self.adversary(features, d)
        with batch.domain_plate(), batch.example_plate():
            observe_known("y", self.classifier(features), batch.y)
            observe_known("d_given_y", within_class.guess, d)
            with pyro.poutine.scale(scale=self.balancing_weights[d, batch.y]):
                observe_known("d_normalized", overall.guess, d)
            pyro.factor("slope", -within_class.slope - overall.slope)
