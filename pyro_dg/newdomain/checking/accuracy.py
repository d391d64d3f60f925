"""Accuracy without labels: how probable the new domain's posterior finds the run's own answers."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Self

import numpy as np
from pydantic import BaseModel
from scipy.special import expit, logit, ndtri, softmax

from pyro_dg.datasets.examples import indices_by
from pyro_dg.newdomain.adaptation.embedded import EmbeddedInputs
from pyro_dg.newdomain.adaptation.fitting import Adaptation
from pyro_dg.newdomain.adaptation.posterior import Observed, infer
from pyro_dg.newdomain.adaptation.rehearsal import held_out_cases
from pyro_dg.newdomain.adaptation.source_model import SourceModel
from pyro_dg.newdomain.checking.shift import FAR, FEWEST_INPUTS

COVERAGE = 0.9
USUAL_SHARPNESS = 0.35
"""For a run without enough validation data."""
USUAL_ERROR = 0.3
"""In log-odds. It counts as much as the error on held-out sources, of which there are few."""
UNKNOWN_ERROR = 1.0
"""Stands for the error on held-out sources where none can be held out."""
_SHARPNESSES = np.geomspace(0.1, 1, 12)
_WRONG_LABELS = 1e-3
_MOST_DOMAINS = 20


class AccuracyCalibration(BaseModel):
    sharpness: float
    """Multiplies the posterior's log-weights, since a fitted mixture is too sure of itself."""
    held_out_error: float | None
    """The estimate's standard deviation on held-out sources, in log-odds."""

    @classmethod
    def fit(
        cls, source_model: SourceModel, sources: EmbeddedInputs, val: EmbeddedInputs, d: np.ndarray
    ) -> Self:
        """From labelled examples. `d` numbers what stands for the domains of `sources`."""
        sharpness = _likeliest_sharpness(source_model, val)
        errors = np.abs(list(_held_out_errors(source_model, sources, d, sharpness)))
        error = np.median(errors) / ndtri(0.75) if len(errors) else None
        return cls(sharpness=sharpness, held_out_error=error)

    def estimate(self, adaptation: Adaptation, answers: np.ndarray) -> float:
        """The expected accuracy of `answers`, one for each input of the adaptation."""
        return _agreement(_log_weights(adaptation), self.sharpness, answers)

    def interval(self, accuracy: float, count: int, distance: float, chance: float) -> list[float]:
        """Beyond a `distance` of 1 no source bears it out, so it opens towards `chance` and 1."""
        error = UNKNOWN_ERROR if self.held_out_error is None else self.held_out_error
        centre = _log_odds(accuracy, count)
        sampling = 1 / ((count + 2) * expit(centre) * expit(-centre))
        deviation = np.sqrt((error**2 + USUAL_ERROR**2) / 2 + sampling)
        low, high = expit(centre + ndtri(0.5 + COVERAGE / 2) * deviation * np.array([-1, 1]))
        known = 0 if distance > FAR else 1 / max(distance, 1)
        low, high = min(low, known * low + (1 - known) * chance), known * high + (1 - known)
        return [float(min(low, accuracy)), float(max(high, accuracy))]


def _log_weights(adaptation: Adaptation) -> np.ndarray:
    """[inputs, classes]."""
    log_weights = np.zeros(adaptation.embedded.log_p.shape)
    for part in adaptation.parts:
        observed = adaptation.source_model.observed(adaptation.embedded.take(part.rows))
        log_weights[part.rows] = observed.log_weights(part.posterior).T
    return log_weights


def _probability_of(log_weights: np.ndarray, sharpness: float, y: np.ndarray) -> np.ndarray:
    return softmax(sharpness * log_weights, 1)[np.arange(len(y)), y]


def _agreement(log_weights: np.ndarray, sharpness: float, answers: np.ndarray) -> float:
    return float(_probability_of(log_weights, sharpness, answers).mean())


def _log_odds(accuracy: float, count: int) -> float:
    """With one imagined hit and one miss, so that it is finite."""
    return float(logit((accuracy * count + 1) / (count + 2)))


def _likeliest_sharpness(source_model: SourceModel, val: EmbeddedInputs) -> float:
    """Each domain of the validation data is adapted to without its labels, and then scored."""
    domains = [rows for rows in indices_by(val.domains) if len(rows) >= FEWEST_INPUTS]
    if not domains:
        return USUAL_SHARPNESS
    val = val.take(np.concatenate(domains[:_MOST_DOMAINS]))
    log_weights = _log_weights(Adaptation.fitted(source_model, val.without_labels()))

    def likelihood(sharpness: float) -> float:
        return np.log(_probability_of(log_weights, sharpness, val.y) + _WRONG_LABELS).sum()

    return float(max(_SHARPNESSES, key=likelihood))


def _held_out_errors(
    source_model: SourceModel, sources: EmbeddedInputs, d: np.ndarray, sharpness: float
) -> Iterator[float]:
    for case in held_out_cases(sources.e, sources.y, d, source_model.trained_shares):
        prior = replace(case.prior, settings=source_model.prior.settings)
        observed = Observed.of(prior, case.embedded, prior.shares)
        log_weights = observed.log_weights(infer(observed, False)).T
        answers, count = case.embedded.log_p.argmax(1), len(case.y)
        estimate, truth = _agreement(log_weights, sharpness, answers), np.mean(answers == case.y)
        yield _log_odds(estimate, count) - _log_odds(float(truth), count)
