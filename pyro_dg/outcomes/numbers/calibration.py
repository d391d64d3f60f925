"""Calibrating the value and the interval of a number."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy.special import betaln, stdtrit
from torch import Tensor

from pyro_dg.nets.regression import LEAST_DF, as_logits
from pyro_dg.outcomes.base import Calibration, Features
from pyro_dg.outcomes.numbers.metrics import COVERAGE
from pyro_dg.outcomes.numbers.stacking import domain_means, stacking_weights

STACKED = {"network": 0, "linear": 3, "mean": 4}
"""Each prediction's place among the logits. One that is absent is the training mean, 0."""
WITHIN = 5
"""The place of the value that is best within a domain, from which adapting starts."""
_VALUES = list(STACKED.values())
_MOST_FITTED = 50_000
_TINY = 1e-12


class ErrorCalibration(Calibration):
    """The value is a weighted mean of the stacked predictions.

    The squared scale is a weighted sum of `_terms`.
    """

    weights: Tensor
    """For the value, and for that `WITHIN` a domain."""
    squares: Tensor
    log_excess: Tensor
    """NaN leaves the network's own."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("weights", torch.tensor([[1.0, 0.0, 0.0]] * 2))
        self.register_buffer("squares", torch.tensor([0.0, 1.0, 0.0, 0.0]))
        self.register_buffer("log_excess", torch.tensor(torch.nan))

    def forward(self, logits: Tensor, features: Features | None) -> Tensor:
        logits = F.pad(logits, (0, WITHIN + 1 - logits.shape[-1]))
        own, log_scale, log_excess, linear, mean, _ = logits.unbind(-1)
        value, within = (torch.stack([own, linear, mean], -1) @ self.weights.T).unbind(-1)
        log_excess = torch.where(self.log_excess.isnan(), log_excess, self.log_excess)
        fitted = as_logits(value, (_terms(value, log_scale) @ self.squares).log() / 2, log_excess)
        return torch.cat([fitted, torch.stack([linear, mean, within], -1)], -1)

    def fit(self, logits: np.ndarray, y: np.ndarray, d: np.ndarray, weights: np.ndarray) -> None:
        known = np.flatnonzero(~np.isnan(y))
        if len(rows := np.random.default_rng(0).permutation(known)[:_MOST_FITTED]) < 2:
            return
        logits, y, weights = logits[rows].astype(float), y[rows], weights[rows]
        d = np.unique(d[rows], return_inverse=True)[1]
        folds = logits[:, STACKED["mean"]]  # each has a training mean of its own
        stacking = stacking_weights(logits[:, _VALUES] - y[:, None], d, folds, weights)
        if np.array_equal(logits[:, STACKED["linear"]], folds):
            stacking = stacking @ np.eye(3)[[0, 2, 2]]
        value = logits[:, _VALUES] @ stacking[0]
        terms = _terms(torch.tensor(value), torch.tensor(logits[:, 1])).numpy()
        squares, df = _student_fit(y - value, terms, weights / weights.mean())
        z = (y - value) / np.sqrt(terms @ squares)
        factor = covering_factor(z, df, weights) * _for_few_domains(z, d, weights)
        self.weights.copy_(torch.tensor(stacking))
        self.squares.copy_(torch.tensor(factor**2 * squares + [_TINY, 0, 0, 0]))
        self.log_excess.fill_(np.log(df - LEAST_DF))

    def summary(self) -> dict[str, Any]:
        return {"stacking": dict(zip(STACKED, self.weights[0].tolist(), strict=True))}


def restated(logits: np.ndarray, factor: float, offset: float) -> np.ndarray:
    """The logits for `factor` times the outcome, plus `offset`."""
    logits = logits.copy()
    logits[:, [*_VALUES, WITHIN]] = factor * logits[:, [*_VALUES, WITHIN]] + offset
    logits[:, 1] += np.log(factor)
    return logits


def covering_factor(z: np.ndarray, df: float, weights: np.ndarray) -> float:
    """On the scale, for the interval to hold a further one of the standardized errors `z`."""
    order = np.argsort(np.abs(z))
    shares = np.cumsum(weights[order]) / (weights.sum() + weights.mean())
    return float(np.interp(COVERAGE, shares, np.abs(z)[order]) / _upper(df))


def _terms(value: Tensor, log_scale: Tensor) -> Tensor:
    """A constant, the network's own squared scale, and the squared value on each side of 0."""
    sides = value.relu().square(), (-value).relu().square()
    return torch.stack([torch.ones_like(value), (2 * log_scale).exp(), *sides], -1)


def _student_fit(
    errors: np.ndarray, terms: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, float]:
    """The posterior mode of each term's part in the squared scale, and of the df."""
    from scipy.optimize import minimize  # slow to import

    usual = (np.average(errors**2, weights=weights) + _TINY) * np.array([0.4, 0.4, 0.05, 0.05])
    start = np.log([*usual / [1, terms[:, 1].mean(), 1, 1], 5.0])

    def loss(logs: np.ndarray) -> float:
        squared, df = terms @ np.exp(logs[:-1]), LEAST_DF + np.exp(logs[-1])
        nats = np.log(squared * df) / 2 + betaln(0.5, df / 2)
        nats += (df + 1) / 2 * np.log1p(errors**2 / squared / df)
        return float(weights @ nats + np.square(logs - start).sum() / 4) / len(errors)

    found = np.exp(minimize(loss, start, bounds=np.c_[start - 12, start + 6]).x)
    return found[:-1], LEAST_DF + found[-1]


def _for_few_domains(z: np.ndarray, d: np.ndarray, weights: np.ndarray) -> float:
    """A few domains say little of how far the next one lies: that part has a t's wider tails."""
    levels = domain_means(z, d, weights)
    share = weights @ levels[d] ** 2 / (weights @ z**2 + _TINY)
    return float(np.sqrt(1 - share + share * (_upper(len(levels)) / _upper(np.inf)) ** 2))


def _upper(df: float) -> float:
    return float(stdtrit(min(df, 1e6), (1 + COVERAGE) / 2))
