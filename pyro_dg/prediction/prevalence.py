"""Predictions under another class prior than that of training, whether given or estimated."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax

from pyro_dg.console import log
from pyro_dg.errors import InputError
from pyro_dg.outcomes.classes.calibration import fit_unsmoothing, unsmoothed_logits
from pyro_dg.outcomes.classes.prior_shift import complete_prior, estimate_prior, shift_prior
from pyro_dg.prediction.finished import FinishedRun
from pyro_dg.prediction.predictions import Predictions
from pyro_dg.prediction.saved_predictions import calibration_rows


def check_prior(run: FinishedRun, given: Mapping[Any, float] | None, estimate: bool) -> None:
    """Before the work of predicting."""
    if (estimate or given is not None) and not run.config.classes:
        raise InputError(
            "This run predicts numbers, which have no class prior. Leave it out. To correct the "
            "run for a new domain, use `pyro-dg adapt` with a few labels."
        )
    if given is not None:
        if estimate:
            raise InputError("Give a class prior or ask for an estimate of it, but not both.")
        complete_prior(given, dict.fromkeys(run.config.classes, 1.0))
    if (estimate or given is not None) and not run.is_calibrated:
        log.warning(
            "This run had no validation data, so its probabilities are not calibrated, and "
            "another class prior may mislead. Train with a val_fraction above 0."
        )


def with_known_prior(predictions: Predictions, prior: Mapping[Any, float]) -> Predictions:
    """Classes that `prior` leaves out share the rest as they did before."""
    return _shifted(predictions, complete_prior(prior, predictions.class_prior))


def with_estimated_prior(run: FinishedRun, predictions: Predictions) -> Predictions:
    """Under the prevalence that best explains them."""
    p = predictions.probabilities.astype(float)
    if divisor := unsmoothing_temperature(run):
        p = softmax(unsmoothed_logits(p, *_temperature_and_smoothing(run)) / divisor, axis=1)
    return _shifted(predictions, estimate_prior(p, _prior_of(predictions)))


def unsmoothing_temperature(run: FinishedRun) -> float | None:
    """None where label smoothing is not to be undone."""
    if not run.config.classes or run.predictor.adapted or not run.is_calibrated:
        return None
    temperature, smoothing = _temperature_and_smoothing(run)
    if not smoothing:
        return None
    if not run.has_records:
        return run.metrics["unsmoothing_temperature"]
    val, prior = calibration_rows(run.folder, run.config), run.predictor.class_prior
    assert val is not None
    return fit_unsmoothing(val.p, val.y, prior.cpu().numpy(), temperature, smoothing)


def _temperature_and_smoothing(run: FinishedRun) -> tuple[float, float]:
    return run.predictor.calibration.summary()["temperature"], run.settings.method.label_smoothing


def _prior_of(predictions: Predictions) -> np.ndarray:
    return np.array(list(predictions.class_prior.values()))


def _shifted(predictions: Predictions, prior: np.ndarray) -> Predictions:
    p = shift_prior(predictions.probabilities, _prior_of(predictions), prior).astype(np.float32)
    by_name = dict(zip(predictions.classes, prior.tolist(), strict=True))
    return replace(predictions, p=p, class_prior=by_name)
