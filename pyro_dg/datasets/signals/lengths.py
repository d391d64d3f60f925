"""Bringing signals of different lengths to one."""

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
    if spare >= 0:
        return np.pad(samples, ((0, 0), (spare // 2, spare - spare // 2)))
    energy = np.square(samples).sum(0).cumsum(dtype=np.float64)
    start = int((energy[length - 1 :] - np.append(0, energy[:-length])).argmax())
    return samples[:, start : start + length]
