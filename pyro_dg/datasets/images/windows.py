"""Which values of deep images become black and white."""

import numpy as np

Window = tuple[float, float]
"""The values that become black and white."""

_FULL_SCALES = (1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
_NARROW = 1 / 8
"""A range below this share of its full scale would keep under 32 grey levels."""
_MARGIN = 1 / 4
_NEVER_MEASURED = 1e20
PADDING = -1e30
"""Stands for a pixel that a scanner has filled in. It is black in any window."""
_CODES = {9_999, 99_999, 999_999, 2**15 - 1, 2**15, 2**16 - 1, 2**31 - 1, 2**31, 2**32 - 1}


def value_range(values: np.ndarray) -> Window:
    """The darkest and brightest values, hot pixels and no-data aside. NaN if none are left."""
    low, _, high = _quantiles(values)
    return low, high


def band_ranges(values: np.ndarray) -> np.ndarray:
    """[bands, 3]: the same of each band of [height, width, bands], with the median between."""
    return np.array([_quantiles(band) for band in np.moveaxis(values, -1, 0)])


def own_windows(values: np.ndarray) -> np.ndarray:
    """[bands, 2]: for an image that is scaled by itself."""
    low, _, high = np.nan_to_num(band_ranges(values)).T
    return np.c_[low, np.where(high > low, high, low + 1)]


def _quantiles(values: np.ndarray) -> list[float]:
    values = values[np.abs(values) < _NEVER_MEASURED]
    for end in (np.min, np.max):
        if values.size and _means_no_data(value := end(values), values):
            values = values[values != value]
    if not values.size:
        return [np.nan] * 3
    return np.quantile(values, [0.001, 0.5, 0.999], method="nearest").tolist()


def _means_no_data(value: float, values: np.ndarray) -> bool:
    """Whether an extreme is a usual filler, such as 0, -9999 or 65535, and far from all else."""
    is_code = abs(int(value)) in _CODES
    if value > 0 and not is_code:
        return False
    rest = values[values != value]
    if not rest.size:
        return is_code and value < 0
    low, high = np.quantile(rest, [0.001, 0.999], method="nearest")
    if low == high:  # two values are a drawing, such as a mask
        return is_code and value < 0
    return bool(max(low - value, value - high) > 2 * (high - low))


def full_scale(low: float, high: float) -> Window:
    """That of the fewest bits that hold this range: 0-4095 for 12-bit scans."""
    if np.isnan(low):
        return 0.0, 1.0
    if low >= 0 and high <= _FULL_SCALES[-1]:
        return 0.0, float(next(scale for scale in _FULL_SCALES if high <= scale))
    return low, high if high > low else low + 1


def window_for(low: float, high: float) -> Window:
    """The full scale, unless the range is a sliver of it, as a thermal camera's is."""
    black, white = full_scale(low, high)
    if not 0 < high - low < _NARROW * (white - black):
        return black, white
    margin = _MARGIN * (high - low)  # for a new domain, which may be a little warmer or colder
    return max(low - margin, black), high + margin


def alters_bytes(window: Window | None) -> bool:
    """Whether the window is meant for 8-bit images. Those of deeper ones leave them alone."""
    return window is not None and window != (0, 255) and window[0] >= 0 and 1 < window[1] <= 255
