"""Channels on so large an offset that float32 would round their changes away."""

from collections.abc import Sequence

import numpy as np

_MOST_LEVEL = 2**17
"""In a channel's usual deviations. Float32 then still resolves about a hundredth of one."""
_VALUES_SAMPLED = 2**12


def offsets_of(samples: np.ndarray) -> tuple[float, ...]:
    """For [channels, values]: the median of each that needs an offset, or 0. Empty if none does."""
    found = []
    for channel in samples[:, :: samples.shape[1] // _VALUES_SAMPLED + 1]:
        values = channel[~np.isnan(channel)].astype(np.float64)
        level = float(np.median(values)) if len(values) else 0.0
        deviations = np.abs(values - level)[values != level]
        deviation = np.median(deviations) if len(deviations) else 1.0
        found.append(level if abs(level) > _MOST_LEVEL * deviation else 0.0)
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
