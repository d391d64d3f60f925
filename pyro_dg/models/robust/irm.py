"""Invariant risk minimization, IRMv1 (Arjovsky et al., 2019)."""

import pyro
from torch import Tensor

from pyro_dg.datasets.examples import UNKNOWN
from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.inference.missing import observe_known
from pyro_dg.models.erm import ERMModel
from pyro_dg.models.robust.parts import one_hot
from pyro_dg.nets.distributions import SmoothedCategorical


class IRMModel(ERMModel):
    """One classifier must be the best for every domain: none may gain by rescaling its logits.

    y   ~ classifier(encoder(x))
    irm   the squared slope of each domain's loss in a multiplier w of the logits, at w = 1
    """

    auxiliary = frozenset({"y", "irm"})
    skips_unknown_labels = True

    def forward(self, batch: Batch) -> None:
        pyro.module("model", self)
        prediction = self.classifier(self.encoder(batch.x_aug))
        with batch.domain_plate(), batch.example_plate():
            observe_known("y", prediction, batch.y)
            if batch.by_domain:
                slope = slopes(prediction, batch.y)
                # Times the others' mean: a row's own square would also count the slopes' variance.
                others = (batch.is_labelled.sum(1, keepdim=True) - 1).clamp(min=1)
                pyro.factor("irm", -slope * (slope.sum(1, keepdim=True) - slope) / others)


def slopes(prediction: SmoothedCategorical, y: Tensor) -> Tensor:
    """d/dw of each example's cross-entropy of w * logits, in closed form. 0 without a label."""
    classes, smoothing = prediction.logits.shape[-1], prediction.smoothing
    target = (1 - smoothing) * one_hot(y, classes) + smoothing / classes
    return ((prediction.probs - target) * prediction.logits).sum(-1) * (y != UNKNOWN)
