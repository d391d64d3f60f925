"""Representation self-challenging (Huang et al., 2020)."""

import pyro
import torch
from pydantic import Field
from torch import Tensor

from pyro_dg.datasets.examples import UNKNOWN
from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.inference.missing import observe_known
from pyro_dg.models.erm import ERMModel
from pyro_dg.nets.heads import Classifier
from pyro_dg.nets.settings import EncoderSettings


class RSCSettings(EncoderSettings):
    muted_features: float = Field(1 / 3, ge=0, lt=1)
    """Share of a challenged example's features that are muted."""
    challenged_share: float = Field(1 / 3, ge=0, le=1)
    """Share of a batch's labelled examples that are challenged."""


class RSCModel(ERMModel):
    """The classifier must do without the features that it leans on most.

    y ~ classifier(mask * encoder(x))    the mask is all ones outside of training
    """

    skips_unknown_labels = True

    settings: RSCSettings
    classifier: Classifier

    def forward(self, batch: Batch) -> None:
        pyro.module("model", self)
        features = self.encoder(batch.x_aug)
        if self.training:
            features = features.masked_fill(self.to_mute(features, batch.y), 0)
        with batch.domain_plate(), batch.example_plate():
            observe_known("y", self.classifier(features), batch.y)

    @torch.no_grad()
    def to_mute(self, features: Tensor, y: Tensor) -> Tensor:
        """The dominant features of the examples whose true class loses most without them."""
        settings, is_known, label = self.settings, y != UNKNOWN, y.clamp(min=0)
        # The classifier is linear in the rectified features, so a logit's gradient is its weights.
        gradients = self.classifier.linear.weight
        dominant = (_rank(gradients) < int(settings.muted_features * features.shape[-1]))[label]
        fall = self.classifier(features).probs - self.classifier(features * ~dominant).probs
        fall = fall.gather(-1, label[..., None])[..., 0].where(is_known, -torch.inf)
        count = (settings.challenged_share * is_known.sum()).round()
        return dominant & (_rank(fall.flatten()) < count).view(*y.shape, 1)


def _rank(values: Tensor) -> Tensor:
    """0 for the largest along the last dimension."""
    return values.argsort(descending=True, stable=True).argsort()
