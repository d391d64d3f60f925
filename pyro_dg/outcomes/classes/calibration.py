"""Calibrating class probabilities."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy.special import log_softmax, softmax
from torch import Tensor

from pyro_dg.datasets.examples import Examples
from pyro_dg.outcomes.base import Calibration, Features

_REACH = 10.0
"""How far a temperature may lie beyond both 1 and the logits' own scale, as a factor."""
_SOFTNESS = 0.1
"""How far a network's probabilities stray around the floor that smoothing sets, as its share."""
_CLEARLY_WORSE = 2.0
"""In nats, over all validation labels."""


class TemperatureScaling(Calibration):
    """A class without a training example gets no probability: its logit means nothing."""

    class_prior: Tensor
    """The shares that the classifier saw, which balancing and rows by domain both change."""
    temperature: Tensor

    def __init__(self, class_counts: Sequence[float]):
        super().__init__()
        self.is_trained = np.array(class_counts) > 0
        self.register_buffer("class_prior", torch.ones(len(class_counts)) / len(class_counts))
        self.register_buffer("temperature", torch.ones(()))

    def forward(self, logits: Tensor, features: Features | None) -> Tensor:
        return logits.masked_fill(self.class_prior == 0, -torch.inf) / self.temperature

    def fit_prior(self, drawn: Examples) -> None:
        counts = np.bincount(drawn.y[drawn.is_labelled], minlength=len(self.is_trained))
        counts = np.maximum(counts, self.is_trained)  # the draws may have missed a rare class
        self.class_prior.copy_(torch.tensor(counts / counts.sum()))

    def fit(self, logits: np.ndarray, y: np.ndarray, d: np.ndarray, weights: np.ndarray) -> None:
        """Minus infinity is a class that a fold's networks lacked. It tells no temperature."""
        is_known = np.isfinite(logits)
        lowest = np.where(is_known, logits, np.inf).min(1, keepdims=True)
        usable = is_known[np.arange(len(y)), y]
        logits, prior = np.where(is_known, logits, lowest)[usable], self.class_prior.cpu().numpy()
        self.temperature.fill_(fit_temperature(logits, y[usable], prior, weights[usable]))

    def summary(self) -> dict[str, Any]:
        return {"temperature": self.temperature.item()}


def fit_temperature(
    logits: np.ndarray, y: np.ndarray, prior: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """The divisor of the logits under which the labels are most likely.

    The logits assume the class `prior` of training; the fit allows for the labels' own shares.
    One imagined error is spread over all examples, as Platt did. Without it, a validation set
    that is classified perfectly would drive the temperature to 0.
    """
    return _best_temperature(logits, y, prior, weights)[0]


def fit_unsmoothing(
    val: np.ndarray, y: np.ndarray, prior: np.ndarray, temperature: float, smoothing: float
) -> float | None:
    """The temperature for `unsmoothed_logits`. None if the validation data speaks against those."""
    divisor, nats = _best_temperature(unsmoothed_logits(val, temperature, smoothing), y, prior)
    return None if nats > _best_temperature(_log(val), y, prior)[1] + _CLEARLY_WORSE else divisor


def unsmoothed_logits(p: np.ndarray, temperature: float, smoothing: float) -> np.ndarray:
    """From a run's probabilities to the logits that it would give without label smoothing.

    Smoothing teaches (1 - smoothing) p + smoothing / classes. A temperature cannot undo that floor,
    and sharpens the training prior as it tries. So the floor is taken off.
    """
    floor = smoothing / p.shape[1]
    above = softmax(temperature * _log(p), axis=1) - floor
    return np.log(above + np.hypot(above, _SOFTNESS * floor))


def _log(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probabilities.astype(float), np.finfo(np.float32).tiny))


def _best_temperature(
    logits: np.ndarray, y: np.ndarray, prior: np.ndarray, weights: np.ndarray | None = None
) -> tuple[float, float]:
    """With the cross-entropy of all labels under it."""
    from scipy.optimize import minimize_scalar  # large, and not needed until training has ended

    classes = np.flatnonzero(prior)
    usable = np.isin(y, classes)
    if not usable.any():
        return 1.0, 0.0
    logits, y = logits[usable][:, classes].astype(np.float64), np.searchsorted(classes, y[usable])
    weights = None if weights is None else weights[usable]
    offset = np.log((np.bincount(y, weights, len(classes)) + 1) / prior[classes])
    doubt = 1 / (len(y) + 2)

    def cross_entropy(log_temperature: float) -> float:
        log_p = log_softmax(logits / np.exp(log_temperature) + offset, axis=1)
        nats = -(1 - doubt) * log_p[np.arange(len(y)), y] - doubt * log_p.mean(1)
        return float(np.average(nats, weights=weights))

    scale = logits.std(1).mean() or 1.0
    bounds = np.log([min(scale, 1) / _REACH, max(scale, 1) * _REACH])
    best = minimize_scalar(cross_entropy, bounds=bounds, method="bounded")
    return float(np.exp(best.x)), best.fun * len(y)
