"""Small pictures of signals: a trace for each channel or, of many, a map of their values."""

import numpy as np

_HEIGHT, _WIDTH = 96, 128
_MOST_TRACES = 12
_INK, _PAPER = np.array([0.12, 0.29, 0.49]), np.array([0.96, 0.96, 0.97])


def draw(signals: np.ndarray) -> np.ndarray:
    """From [..., channels, time] to RGB [..., 3, H, W]. All share one scale, to be compared."""
    flat = np.nan_to_num(signals.reshape(-1, *signals.shape[-2:]))
    pixels = _traces(flat) if flat.shape[1] <= _MOST_TRACES else _maps(flat)
    pixels[:, :, :2] = 1  # parts neighbours
    return np.moveaxis(pixels, -1, 1).reshape(*signals.shape[:-2], 3, _HEIGHT, _WIDTH)


def _traces(signals: np.ndarray) -> np.ndarray:
    """Each column of pixels is inked from the lowest to the highest value that falls into it."""
    _, channels, steps = signals.shape
    lane = _HEIGHT // channels
    rows = (1 - _in_unit_range(signals, axis=(0, 2))) * (lane - 1)
    starts = np.arange(_WIDTH) * steps // _WIDTH
    following = rows[..., np.append(starts[1:], steps - 1)]
    top = np.minimum(np.minimum.reduceat(rows, starts, 2), following).round()
    bottom = np.maximum(np.maximum.reduceat(rows, starts, 2), following).round()
    heights = np.arange(lane)[:, None]
    bottom += 1  # a thinner line would break up when a figure shrinks it
    is_inked = (top[:, :, None] <= heights) & (heights <= bottom[:, :, None])
    is_inked = is_inked.reshape(len(signals), -1, _WIDTH)
    is_inked = np.pad(is_inked, ((0, 0), (0, _HEIGHT % channels), (0, 0)))
    return np.where(is_inked[..., None], _INK, _PAPER)


def _maps(signals: np.ndarray) -> np.ndarray:
    """The first channel, or the lowest band, lies at the bottom."""
    from matplotlib import colormaps

    _, channels, steps = signals.shape
    rows, columns = np.arange(_HEIGHT) * channels // _HEIGHT, np.arange(_WIDTH) * steps // _WIDTH
    shown = signals[:, rows[::-1, None], columns]
    return colormaps["magma"](_in_unit_range(shown, axis=(0, 1, 2)))[..., :3]


def _in_unit_range(values: np.ndarray, axis: tuple[int, ...]) -> np.ndarray:
    low, high = np.quantile(values, [0.001, 0.999], axis, keepdims=True)
    return ((values - (low + high) / 2) / np.where(high > low, high - low, 1) + 0.5).clip(0, 1)
