"""Where in frequency a sound, [channels, time], has its content."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

BAND_EDGES = np.r_[0, 125 * 2 ** (np.arange(4, 48) / 4)]
"""In hertz: quarter octaves, with an edge at 4, 8 and 16 kHz."""

_RESOLUTION = 160
"""In hertz, roughly. Any finer, and each harmonic of a voice would stand out."""
_FRAMES_AVERAGED = 4
_LOWEST_OCTAVE = 500
_PROMINENCE = 10
_FLATNESS = 3
_ALIKE = 0.7
_FAINTEST = 1e-4
"""As a share of the strongest frequency's power. The networks see nothing fainter."""


def highest_frequency(samples: np.ndarray, rate: int) -> float:
    """The highest that stands out, at some moment, over a whole octave below it. 0 if none does.

    The spectrum of speech falls and that of hiss is flat, so neither stands out. A call does,
    though it be short and a hum be louder.
    """
    hertz, power = _spectrogram(samples, rate)
    moments = np.add.reduceat(power.sum(0), np.arange(0, power.shape[1], _FRAMES_AVERAGED))
    peaks, floors = moments.max(0), np.full(len(hertz), np.inf)
    low = _LOWEST_OCTAVE
    while 2 * low < rate / 2:
        level = np.quantile(peaks[(low <= hertz) & (hertz < 2 * low)], 0.75)
        low *= 2
        floors[hertz >= low] = min(level, floors[-1])
    stands_out = (peaks > _PROMINENCE * floors) & (peaks > _FAINTEST * peaks.max())
    return float(hertz[stands_out].max(initial=0))


def lies_mostly_above(limit: float, samples: np.ndarray, rate: int) -> bool:
    """Whether most of the power lies above a frequency, and is more than hiss."""
    if limit >= rate / 2:
        return False
    # Most sounds are cleared without a transform: such power makes for steep steps.
    least_steepness = 2 * np.sin(np.pi * limit / rate) ** 2
    if np.square(np.diff(samples)).sum() <= least_steepness * samples.var(1).sum() * len(samples.T):
        return False
    hertz, power = _spectrogram(samples, rate)
    is_mostly_above = power[..., hertz > limit].sum() > power.sum() / 2
    return bool(is_mostly_above and highest_frequency(samples, rate) > limit)


def is_flat(samples: np.ndarray, rate: int) -> bool:
    power = _spectrogram(samples, rate)[1].mean((0, 1))
    return bool(power.max() <= _FLATNESS * np.median(power))


def is_one_sound(samples: np.ndarray, rate: int) -> bool:
    """Whether each channel hears what the loudest does, at any gain and phase, or is silent."""
    amplitudes = np.sqrt(_spectrogram(samples, rate)[1]).reshape(len(samples), -1)
    covariance = np.cov(amplitudes)
    variances = covariance.diagonal()
    is_alike = covariance[variances.argmax()] >= _ALIKE * np.sqrt(variances * variances.max())
    return bool((is_alike | (variances <= _FAINTEST * variances.max())).all())


def band_powers(samples: np.ndarray, rate: int) -> np.ndarray:
    """[channels, bands]: the mean power between the `BAND_EDGES`."""
    hertz, power = _spectrogram(samples, rate)
    return np.array([np.histogram(hertz, BAND_EDGES, weights=each)[0] for each in power.mean(1)])


def levels(powers: np.ndarray) -> np.ndarray:
    """Logarithms that do not depend on the loudness, in one row."""
    return np.log(powers / (powers.sum() + 1e-30) + _FAINTEST).ravel()


def _spectrogram(samples: np.ndarray, rate: int) -> tuple[np.ndarray, np.ndarray]:
    """The frequencies, and the power as [channels, frames, frequencies]."""
    length = 2 ** max(3, round(np.log2(rate / _RESOLUTION)))
    centred = samples - samples.mean(1, keepdims=True)
    padded = np.pad(centred, ((0, 0), (0, max(0, length - samples.shape[1]))))
    frames = sliding_window_view(padded, length, axis=1)[:, :: length // 2]
    parts = np.fft.rfft(frames * np.hanning(length).astype(np.float32))
    return np.fft.rfftfreq(length, 1 / rate), np.square(np.abs(parts), dtype=np.float64)
