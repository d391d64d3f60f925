"""Invariant risk minimization, IRMv1 (Arjovsky et al., 2019)."""

from typing import Any

import pyro
from torch import Tensor

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.inference.missing import observe_known
from pyro_dg.models.erm import ERMModel
from pyro_dg.models.robust.parts import one_hot
from pyro_dg.nets.heads import joined
from pyro_dg.nets.regression import Regressor

TOLERATED_ERROR = 0.1
"""The standard error of a row's mean slope at which its penalty counts half. At a weight of 10,
the mean's noise then never scales a gradient by more than 1, which is the weight of y."""


class IRMModel(ERMModel):
    """One predictor must be the best for every domain: none may gain by rescaling its output.

    y   ~ classifier(encoder(x))
    irm   the squared slope of each domain's loss in a multiplier w of the output, at w = 1
    """

    auxiliary = frozenset({"y", "irm"})
    skips_unknown_labels = True

    def forward(self, batch: Batch) -> None:
        pyro.module("model", self)
        features = self.encoder(batch.x_aug)
        prediction = self.classifier(features)
        with batch.domain_plate(), batch.example_plate():
            observe_known("y", prediction, batch.y)
            if batch.by_domain:
                slope = self.slopes(features, prediction, batch)
                count = batch.is_labelled.sum(1, keepdim=True)
                # Times the others' mean: a row's own square would also count the slopes' variance.
                others = (slope.sum(1, keepdim=True) - slope) / (count - 1).clamp(min=1)
                pyro.factor("irm", -reliability(slope.detach(), count) * slope * others)

    def slopes(self, features: Tensor, prediction: Any, batch: Batch) -> Tensor:
        """d/dw of each example's squared error or cross-entropy. 0 without a label."""
        y = batch.y.where(batch.is_labelled, 0)
        if isinstance(self.classifier, Regressor):
            # The prediction's own `loc` weighs each example's gradient by its noise.
            value = self.classifier.location(joined(features))[..., 0]
            return 2 * (value - y) * value * batch.is_labelled
        classes, smoothing = prediction.logits.shape[-1], prediction.smoothing
        target = (1 - smoothing) * one_hot(y, classes) + smoothing / classes
        return ((prediction.probs - target) * prediction.logits).sum(-1) * batch.is_labelled


def reliability(slope: Tensor, count: Tensor) -> Tensor:
    """[domain, 1]: near 1 for a long row, and near 0 for one whose mean slope is mostly noise.

    The variance is the whole batch's, about a slope of 0: a short row cannot tell its own.
    """
    variance = slope.square().sum() / count.sum().clamp(min=1)
    return TOLERATED_ERROR**2 / (TOLERATED_ERROR**2 + variance / count.clamp(min=1))
