"""Bringing samples, [channels, time], to another rate."""

import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

_FILTER_REACH = 10
"""SciPy's filter reaches this many steps of the lower rate to either side."""


def resampled(samples: np.ndarray, ratio: Fraction) -> np.ndarray:
    if ratio == 1:
        return samples
    from scipy.signal import resample_poly

    return resample_poly(samples, ratio.numerator, ratio.denominator, axis=1, padtype="mean")


def resampled_in_blocks(blocks: Iterator[np.ndarray], ratio: Fraction) -> np.ndarray:
    """As `resampled` of the joined blocks, which are never all in memory."""
    down = ratio.denominator
    margin = down * math.ceil(_FILTER_REACH * max(1.0, float(1 / ratio)) / down)
    parts, held, done = [], next(blocks), 0
    for block in blocks:
        if (ready := (held.shape[1] - margin) // down * down) > margin:
            parts.append(resampled(held, ratio)[:, int(done * ratio) : int(ready * ratio)])
            held, done = held[:, ready - margin :], margin
        held = np.concatenate([held, block], axis=1)
    return np.concatenate([*parts, resampled(held, ratio)[:, int(done * ratio) :]], axis=1)


def interpolated(samples: np.ndarray, times: np.ndarray, step: float) -> np.ndarray:
    """Samples that were taken at uneven `times`, which start at 0, at every `step`."""
    from scipy.interpolate import PchipInterpolator  # which does not overshoot in a hole

    # Where rows lie closer than the step, they are filtered, or fast changes would alias.
    factor = max(1, round(step / np.quantile(np.diff(times), 0.25)))
    factor = min(factor, max(1, int(4 * len(times) * step / times[-1])))
    grid = np.arange(int(times[-1] * factor / step + 1e-6) + 1) * (step / factor)
    even = np.array([PchipInterpolator(times, each)(grid) for each in samples], samples.dtype)
    return resampled(even, Fraction(1, factor))
