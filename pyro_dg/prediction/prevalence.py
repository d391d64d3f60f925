"""Predictions under another class prior than that of training, whether given or estimated."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pyro_dg.console import log
from pyro_dg.errors import InputError
from pyro_dg.outcomes.classes.calibration import unsmoother
from pyro_dg.outcomes.classes.prior_shift import complete_prior, estimate_prior, shift_prior
from pyro_dg.prediction.finished import FinishedRun
from pyro_dg.prediction.predictions import Predictions
from pyro_dg.prediction.saved_predictions import saved_splits


def check_prior(run: FinishedRun, given: Mapping[Any, float] | None, estimate: bool) -> None:
    """Before the work of predicting."""
    if given is not None:
        if estimate:
            raise InputError("Give a class prior or ask for an estimate of it, but not both.")
        complete_prior(given, dict.fromkeys(run.config.classes, 1.0))
    if (estimate or given is not None) and run.metrics["val"] is None:
        log.warning(
            "This run had no validation data, so its probabilities are not calibrated, and "
            "another class prior may mislead. Train with a val_fraction above 0."
        )


def with_known_prior(predictions: Predictions, prior: Mapping[Any, float]) -> Predictions:
    """Classes that `prior` leaves out share the rest as they did before."""
    return _shifted(predictions, complete_prior(prior, predictions.class_prior))


def with_estimated_prior(run: FinishedRun, predictions: Predictions) -> Predictions:
    """Under the prevalence that best explains them."""
    p = _unsmoothed(run, predictions.probabilities).astype(float)
    return _shifted(predictions, estimate_prior(p, _prior_of(predictions)))


def _unsmoothed(run: FinishedRun, probabilities: np.ndarray) -> np.ndarray:
    smoothing, predictor = run.settings.method.label_smoothing, run.predictor
    if not smoothing or predictor.adapted or run.metrics["val"] is None:
        return probabilities
    val = saved_splits(run.folder, run.config)["val"]
    temperature = predictor.calibration.get_buffer("temperature").item()
    prior = predictor.class_prior.cpu().numpy()
    return unsmoother(val.p, val.y, prior, temperature, smoothing)(probabilities)


def _prior_of(predictions: Predictions) -> np.ndarray:
    return np.array(list(predictions.class_prior.values()))


def _shifted(predictions: Predictions, prior: np.ndarray) -> Predictions:
    p = shift_prior(predictions.probabilities, _prior_of(predictions), prior).astype(np.float32)
    by_name = dict(zip(predictions.classes, prior.tolist(), strict=True))
    return replace(predictions, p=p, class_prior=by_name)
