"""The channels of a sound, [channels, time]: mixed to one, or kept apart."""

import numpy as np

_INVERTED = -0.5
"""A channel whose correlation with the strongest lies below this would cancel it."""


def mixed(samples: np.ndarray) -> np.ndarray:
    """The mean of the channels, with inverted ones turned over."""
    if len(samples) == 1:
        return samples
    covariance = np.cov(samples, bias=True, dtype=np.float32)
    variances = covariance.diagonal()
    strongest = variances.argmax()
    is_inverted = covariance[strongest] < _INVERTED * np.sqrt(variances * variances[strongest])
    weights = np.where(is_inverted == is_inverted[0], 1, -1) / len(samples)
    return weights.astype(np.float32)[None] @ samples


def with_channels(samples: np.ndarray, count: int) -> np.ndarray:
    """With another count of channels, each gets the mix."""
    return samples if len(samples) == count else np.repeat(mixed(samples), count, axis=0)


def with_differences(samples: np.ndarray) -> np.ndarray:
    """Adds, for each further channel, the first minus that channel one step earlier.

    A spectrogram drops the phase. The power of these shows polarity, and which channel leads.
    """
    earlier = np.concatenate([samples[1:, :1], samples[1:, :-1]], axis=1)
    return np.concatenate([samples, samples[:1] - earlier])
