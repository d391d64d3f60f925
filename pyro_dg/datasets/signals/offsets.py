"""Channels on so large an offset that float32 would round their changes away."""

from collections.abc import Sequence

import numpy as np

from pyro_dg.datasets.precision import has_large_offset

_LEAST_LEVEL = 1000
_VALUES_SAMPLED = 2**12


def offsets_of(samples: np.ndarray) -> tuple[float, ...]:
    """For [channels, values]: the median of each that needs an offset, or 0. Empty if none does."""
    sample = samples[:, :: samples.shape[1] // _VALUES_SAMPLED + 1].astype(np.float64)
    found = [0.0] * len(sample)
    for channel in np.flatnonzero(has_large_offset(sample.T)).tolist():
        low, level, high = np.nanquantile(sample[channel], [0.25, 0.5, 0.75])
        # A periodic signal repeats its values all but exactly, and yet lies on no offset.
        found[channel] = float(level) if abs(level) > _LEAST_LEVEL * (high - low) else 0.0
    return tuple(found) if any(found) else ()


def of_signals(x: np.ndarray) -> tuple[float, ...]:
    """The same for [N, channels, time]. What is float32 already has nothing left to lose."""
    if x.dtype.itemsize < 4 or x.dtype == np.float32 or x.dtype.kind not in "iuf":
        return ()
    sample = x[:: len(x) // 64 + 1, :, :: x.shape[2] // 256 + 1]
    return offsets_of(sample.transpose(1, 0, 2).reshape(x.shape[1], -1))


def without(offsets: Sequence[float], samples: np.ndarray) -> np.ndarray:
    """[..., channels, time] as float32."""
    if offsets:
        samples = samples - np.array(offsets)[:, None]
    return samples.astype(np.float32, copy=False)
