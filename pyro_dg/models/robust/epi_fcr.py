"""Episodic training, Epi-FCR (Li, Zhang, Yang et al., 2019)."""

import copy
from collections.abc import Collection

import pyro
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.inference.missing import observe_known
from pyro_dg.inference.modes import evaluating
from pyro_dg.models.base import Problem
from pyro_dg.models.erm import ERMModel
from pyro_dg.nets.distributions import SmoothedCategorical
from pyro_dg.nets.heads import Classifier
from pyro_dg.nets.settings import EncoderSettings


class EpiFCRSettings(EncoderSettings):
    experts: int = Field(6, ge=2)
    """At most this many domains get networks of their own. More domains share them."""


class EpiFCRModel(ERMModel):
    """The shared networks must work with partners that never saw the input's domain.

    Row i of a batch is the domain of expert i, and j is another expert.

    y        ~ classifier(encoder(x))
    y_expert ~ classifier_i(encoder_i(x))
    epi_f    ~ frozen classifier_j(encoder(x))
    epi_c    ~ classifier(frozen encoder_j(x))
    epi_r    ~ frozen random classifier(encoder(x))
    """

    classifier: Classifier
    auxiliary = frozenset({"y", "y_expert", "epi_f", "epi_c", "epi_r"})
    skips_unknown_labels = True

    random_weight: Tensor

    def __init__(self, problem: Problem, settings: EpiFCRSettings):
        super().__init__(problem, settings)
        experts = range(min(settings.experts, sum(count > 0 for count in problem.domain_counts)))
        # All start alike, as from one pretrained network, so that their features correspond.
        self.encoders = nn.ModuleList(copy.deepcopy(self.encoder) for _ in experts)
        self.heads = nn.ModuleList(copy.deepcopy(self.classifier.linear) for _ in experts)
        random = nn.Linear(settings.latent_dim, len(problem.classes))
        self.register_buffer("random_weight", random.weight.detach())

    def after_init_from(self, loaded: Collection[str]) -> None:
        """An expert that the other run lacks starts from the shared networks."""
        for name, shared in (("encoders", self.encoder), ("heads", self.classifier.linear)):
            for number, expert in self.get_submodule(name).named_children():
                if not any(key.startswith(f"{name}.{number}.") for key in loaded):
                    expert.load_state_dict(shared.state_dict())

    def forward(self, batch: Batch) -> None:
        pyro.module("model", self)
        features = self.encoder(batch.x_aug)
        with batch.domain_plate(), batch.example_plate():
            observe_known("y", self.classifier(features), batch.y)
            observe_known("epi_r", self.read(features, self.random_weight), batch.y)
            if batch.by_domain:
                self.episodes(batch, features)

    def episodes(self, batch: Batch, features: Tensor) -> None:
        rows, device = len(batch.y), batch.y.device
        weight = torch.stack([head.get_parameter("weight") for head in self.heads[:rows]])
        bias = torch.stack([head.get_parameter("bias") for head in self.heads[:rows]])[:, None]
        observe_known("y_expert", self.read(self.by_experts(batch.x_aug), weight, bias), batch.y)

        i, turn = torch.arange(rows, device=device), torch.randint(1, rows, (), device=device)
        j = (i + turn) % rows
        observe_known("epi_f", self.read(features, weight[j].detach(), bias[j].detach()), batch.y)
        with evaluating(self.encoders):
            foreign = self.by_experts(batch.x_aug[j.argsort()])[j]
        observe_known("epi_c", self.classifier(foreign), batch.y)

    def by_experts(self, x: Tensor) -> Tensor:
        return torch.stack([encoder(row) for encoder, row in zip(self.encoders, x, strict=False)])

    def read(
        self, features: Tensor, weight: Tensor, bias: Tensor | float = 0
    ) -> SmoothedCategorical:
        """As the classifier does, but with these weights: one set, or one for each row."""
        return SmoothedCategorical(F.relu(features) @ weight.mT + bias, self.classifier.smoothing)
