"""Why a model cannot judge an input. Each function gives a reason for each input, or ""."""

from collections.abc import Callable

import numpy as np

from pyro_dg.datasets.feeding.batches import Preprocessor
from pyro_dg.kinds.vector_scaling import Standardizer

EMPTY, INCOMPLETE, SATURATED, OUT_OF_RANGE = "empty", "incomplete", "saturated", "out of range"
MOST_DEVIATIONS = 20.0
"""Signals are clipped here."""
_MOST_CLIPPED = 0.05
_MOST_AT_A_RAIL = 0.25
_NEAREST_RAIL = 4.0
"""In deviations. A switch or a square wave rests at values that lie nearer."""
_FAINTEST_CONTRAST = 2
_MOST_RELIANCE_MISSING = 0.75

Reliance = Callable[[], np.ndarray]
"""For vectors: how much of the model's answers rests on each feature."""


def first_reason(reasons: dict[str, np.ndarray]) -> np.ndarray:
    flags = np.full(len(next(iter(reasons.values()))), "", object)
    for reason, holds in reversed(reasons.items()):
        flags[holds] = reason
    return flags


def of_images(pixels: np.ndarray) -> np.ndarray:
    darkest, brightest = pixels.min((2, 3)), pixels.max((2, 3))
    is_flat = (brightest - darkest <= _FAINTEST_CONTRAST).all(1)
    return first_reason({SATURATED: is_flat & (brightest == 255).all(1), EMPTY: is_flat})


def of_signals(samples: np.ndarray, scaler: Preprocessor) -> np.ndarray:
    shift, scale = scaler.shift.cpu().numpy(), scaler.scale.cpu().numpy()
    low, high = ((end(2, keepdims=True) - shift) / scale for end in (samples.min, samples.max))
    is_saturated, is_out_of_range = np.zeros((2, len(samples)), bool)
    if len(far := np.flatnonzero(np.maximum(-low, high).max((1, 2)) > _NEAREST_RAIL)):
        x = (samples[far] - shift) / scale
        is_at_rail = ((x == low[far]) | (x == high[far])) & (np.abs(x) > _NEAREST_RAIL)
        is_saturated[far] = (is_at_rail.sum(2) > max(2, _MOST_AT_A_RAIL * x.shape[2])).any(1)
        is_out_of_range[far] = ((np.abs(x) > MOST_DEVIATIONS).mean(2) > _MOST_CLIPPED).any(1)
    is_empty = (high == low).all((1, 2))
    return first_reason({SATURATED: is_saturated, EMPTY: is_empty, OUT_OF_RANGE: is_out_of_range})


def of_vectors(x: np.ndarray, scaler: Standardizer, reliance: Reliance) -> np.ndarray:
    is_used = scaler.limit.cpu().numpy() > 0
    if np.count_nonzero(is_used) and scaler.are_ordinary(x):
        return np.full(len(x), "", object)
    is_gap, is_far = scaler.gaps_and_far_values(x)
    reasons = {EMPTY: (is_gap | ~is_used).all(1), OUT_OF_RANGE: (is_far & is_used).any(1)}
    # A gap that told of the class in training is a value like any other.
    if (is_lost := is_gap & is_used & (scaler.fill.cpu().numpy() == 0)).any():
        weights = reliance() * is_used
        reasons[INCOMPLETE] = is_lost @ weights > _MOST_RELIANCE_MISSING * weights.sum()
    return first_reason(reasons)
