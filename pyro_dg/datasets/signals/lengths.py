"""Bringing signals of different lengths to one."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np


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
    samples: np.ndarray, length: int, count: int, name: str, frames: int
) -> Iterator[tuple[np.ndarray, str]]:
    """An example from each of `count` equal parts, named after its place among the `frames`."""
    for start, end in pairwise(samples.shape[1] * part // count for part in range(count + 1)):
        first, last = (place * frames // samples.shape[1] for place in (start, end))
        suffix = f"#{first + 1}-{last}" if count > 1 else ""
        yield padded_or_loudest(samples[:, start:end], length), name + suffix
