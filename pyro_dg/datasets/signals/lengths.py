"""Bringing signals of different lengths to one."""

from itertools import pairwise

import numpy as np

from pyro_dg.datasets.signals import spectra
from pyro_dg.datasets.signals.schema import SignalSchema

_SILENCE, _HISS = 0.001, 0.1
"""As shares of the quietest training sound's power. Between them, a flat spectrum is silence."""


def mirrored_to(samples: np.ndarray, length: int) -> np.ndarray:
    """A short recording continued by its mirror image, or the middle of a long one."""
    spare = length - samples.shape[1]
    if spare >= 0:
        return np.pad(samples, ((0, 0), (0, spare)), "symmetric")
    return samples[:, -spare // 2 :][:, :length]


def padded_or_loudest(samples: np.ndarray, length: int) -> np.ndarray:
    """A short sound between silences, or the loudest part of a long one."""
    spare = length - samples.shape[1]
    if spare > 0:
        return np.pad(samples, ((0, 0), (spare // 2, spare - spare // 2)))
    start = loudest_start(samples, length) if spare else 0
    return samples[:, start : start + length]


def loudest_start(samples: np.ndarray, length: int) -> int:
    energy = np.square(samples).sum(0).cumsum(dtype=np.float64)
    return int((energy[length - 1 :] - np.append(0, energy[:-length])).argmax())


def in_clips(
    samples: np.ndarray, schema: SignalSchema, name: str, frames: int, most: int | None = None
) -> list[tuple[np.ndarray, str]]:
    """An example from each part of a sound that is not silent, named after its `frames`."""
    steps, length = samples.shape[1], schema.shape[1]
    count = min(schema.clips_in(steps), most or steps)
    if count == 1:
        return [(padded_or_loudest(samples, length), name)]
    parts = list(pairwise(steps * part // count for part in range(count + 1)))
    clips = [padded_or_loudest(samples[:, start:end], length) for start, end in parts]
    powers = [clip.var(1).mean() for clip in clips]
    quiet = min(max(powers), schema.least_power)
    return [
        (clip, f"{name}#{start * frames // steps + 1}-{end * frames // steps}")
        for clip, power, (start, end) in zip(clips, powers, parts, strict=True)
        if power >= _HISS * quiet
        or (power >= _SILENCE * quiet and not spectra.is_flat(clip, schema.sample_rate or length))
    ]
