"""Calibrating class probabilities, and moving them to another class prior."""

import numpy as np
from scipy.special import log_softmax

TEMPERATURE_RANGE = (0.1, 10.0)
SHRINKAGE = 2.0
"""Imagined examples per class that pull an estimated prior towards the training prior."""


def fit_temperature(logits: np.ndarray, y: np.ndarray, prior: np.ndarray) -> float:
    """The divisor of the logits under which the labels are most likely.

    The logits assume the class `prior` of training; the fit allows for the labels' own shares.
    One imagined error is spread over all examples, as Platt did. Without it, a validation set
    that is classified perfectly would drive the temperature to 0.
    """
    from scipy.optimize import minimize_scalar  # large, and not needed until training has ended

    classes = np.flatnonzero(prior)
    usable = np.isin(y, classes)
    if not usable.any():
        return 1.0
    logits, y = logits[usable][:, classes].astype(np.float64), np.searchsorted(classes, y[usable])
    offset = np.log((np.bincount(y, minlength=len(classes)) + 1) / prior[classes])
    doubt = 1 / (len(y) + 2)

    def cross_entropy(log_temperature: float) -> float:
        log_p = log_softmax(logits / np.exp(log_temperature) + offset, axis=1)
        return float(-(1 - doubt) * log_p[np.arange(len(y)), y].mean() - doubt * log_p.mean())

    best = minimize_scalar(cross_entropy, bounds=np.log(TEMPERATURE_RANGE), method="bounded")
    return float(np.exp(best.x))


def shift_prior(probabilities: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Bayes' rule for a change of class prior: VBCLS's Eq. 8, normalized."""
    ratio = np.divide(new, old, out=np.zeros(len(old)), where=old > 0)
    shifted = np.maximum(probabilities, np.finfo(np.float32).tiny) * ratio
    return shifted / shifted.sum(axis=1, keepdims=True)


def estimate_prior(probabilities: np.ndarray, old: np.ndarray) -> np.ndarray:
    """The class prior of unlabelled inputs, by expectation-maximization with shrinkage."""
    imagined = SHRINKAGE * len(old) * old
    prior = old
    for _ in range(1000):
        counts = shift_prior(probabilities, old, prior).sum(axis=0) + imagined
        previous, prior = prior, counts / counts.sum()
        if np.abs(prior - previous).max() < 1e-7:
            break
    return prior
