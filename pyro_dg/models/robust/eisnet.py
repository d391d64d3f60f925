"""EISNet: extrinsic and intrinsic supervision (Wang et al., 2020)."""

from collections.abc import Collection

import pyro
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from pyro_dg.datasets.examples import UNKNOWN
from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.models.base import Problem
from pyro_dg.models.jigen import JiGenModel, JiGenSettings
from pyro_dg.models.robust.parts import side_pass


class EISNetSettings(JiGenSettings):
    triplet_margin: float = Field(2.0, ge=0)
    """How much further than its own class the others should be, in squared distance."""
    hard_negatives: int = Field(256, ge=1)
    """How many of the nearest codes of other classes an image is pushed away from."""
    memory_size: int = Field(1024, ge=1)
    """How many codes of earlier images the negatives come from."""
    encoder_momentum: float = Field(0.99, ge=0, le=1)
    """Share of its weights that the encoder's slow copy keeps at each step."""


class EISNetModel(JiGenModel):
    """JiGen, whose features must also lie nearer to their own class than to any other.

    y, order    as in JiGen
    triplet     max(0, margin + distance to the class - distance to a hard negative), in training

    A slow copy of the encoder gives the codes that the features are compared with.
    """

    auxiliary = JiGenModel.auxiliary | {"triplet"}
    skips_unknown_labels = True

    records = ("memory", "memory_labels")

    settings: EISNetSettings
    slow_weights: Tensor
    memory: Tensor
    memory_labels: Tensor

    def __init__(self, problem: Problem, settings: EISNetSettings):
        super().__init__(problem, settings)
        weights = parameters_to_vector(self.encoder.parameters())
        self.register_buffer("slow_weights", weights.detach())
        self.register_buffer("memory", torch.zeros(settings.memory_size, settings.latent_dim))
        self.register_buffer("memory_labels", torch.full((settings.memory_size,), UNKNOWN))

    def after_init_from(self, loaded: Collection[str]) -> None:
        self.slow_weights.copy_(parameters_to_vector(self.encoder.parameters()).detach())
        self.memory_labels.fill_(UNKNOWN)  # the other run's classes may have other numbers

    def forward(self, batch: Batch) -> None:
        pyro.module("model", self)
        anchors = F.normalize(self.solve_puzzles(batch), dim=-1)
        if self.training:
            codes, y = self.slow_codes(batch.x_aug).flatten(0, 1), batch.y.flatten()
            self.memory.copy_(torch.cat([codes, self.memory])[: len(self.memory)])
            self.memory_labels.copy_(torch.cat([y, self.memory_labels])[: len(self.memory)])
            with batch.domain_plate(), batch.example_plate():
                losses = self.triplet_losses(anchors.flatten(0, 1), codes, y)
                pyro.factor("triplet", -losses.view(batch.y.shape))

    @torch.no_grad()
    def slow_codes(self, x: Tensor) -> Tensor:
        """Move the slow copy a step towards the encoder, and encode with it."""
        fast = dict(self.encoder.named_parameters())
        step = 1 - self.settings.encoder_momentum
        self.slow_weights.lerp_(parameters_to_vector(fast.values()), step)
        parts = self.slow_weights.split([weight.numel() for weight in fast.values()])
        slow = {name: part.view_as(fast[name]) for name, part in zip(fast, parts, strict=True)}
        return F.normalize(side_pass(self.encoder, x, slow), dim=-1)

    def triplet_losses(self, anchors: Tensor, codes: Tensor, y: Tensor) -> Tensor:
        # Between unit vectors, the squared distance is 2 - 2 cos.
        is_positive = y[:, None] == y
        to_class = ((2 - 2 * anchors @ codes.T) * is_positive).sum(1) / is_positive.sum(1)
        is_negative = (y[:, None] != self.memory_labels) & (self.memory_labels != UNKNOWN)
        to_memory = (2 - 2 * anchors @ self.memory.clone().T).where(is_negative, torch.inf)
        most = min(self.settings.hard_negatives, len(self.memory))
        to_hardest = to_memory.topk(most, largest=False).values
        hinges = F.relu(self.settings.triplet_margin + to_class[:, None] - to_hardest)
        return hinges.sum(1) / is_negative.sum(1).clamp(1, most) * (y != UNKNOWN)
