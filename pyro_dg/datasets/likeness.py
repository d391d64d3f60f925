"""How alike the inputs of examples are: evidence of what their labels and identifiers mean."""

import numpy as np

_MOST_FEATURES = 256
_NEIGHBOURS = 5
_MOST_DEVIATIONS = 3
_BLOCKS = 32


def standardized(inputs: np.ndarray) -> np.ndarray:
    """[examples, features], of some of the features that vary, without gaps or wild values."""
    x = inputs.reshape(len(inputs), -1)
    values = np.ma.masked_invalid(x[:, :: x.shape[1] // _MOST_FEATURES + 1].astype(float))
    scores = ((values - values.mean(0)) / values.std(0)).filled(0)
    return scores[:, scores.any(0)].clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)


def centred(x: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Each row less the mean of its stratum."""
    _, codes, sizes = np.unique(strata, return_inverse=True, return_counts=True)
    sums = np.zeros((len(sizes), *x.shape[1:]))
    np.add.at(sums, codes, x)
    return x - (sums.T / sizes).T[codes]


def neighbour_correlation(x: np.ndarray, marks: np.ndarray, domains: np.ndarray) -> float:
    """Between an example's mark and those of its nearest neighbours, within domains."""
    if len(x) <= _NEIGHBOURS:
        return 0.0
    x, own = centred(x, domains), centred(marks.astype(float), domains)
    distances = np.square(x).sum(1) - 2 * x @ x.T
    np.fill_diagonal(distances, np.inf)
    theirs = own[np.argpartition(distances, _NEIGHBOURS - 1)[:, :_NEIGHBOURS]].mean(1)
    size = np.linalg.norm(own) * np.linalg.norm(theirs)
    return float(own @ theirs / size) if size else 0.0


def outlines(inputs: np.ndarray) -> np.ndarray:
    """A flat input itself. Of anything with channels, a coarse outline and spectrum of each."""
    if inputs.ndim == 2:
        return inputs
    lines = inputs.reshape(*inputs.shape[:2], -1).astype(np.float32)
    sums = [
        np.add.reduceat(x, np.arange(0, x.shape[-1], -(-x.shape[-1] // _BLOCKS)), axis=-1)
        for x in (lines, np.abs(np.fft.rfft(lines)))
    ]
    return np.concatenate(sums, axis=-1).reshape(len(inputs), -1)
