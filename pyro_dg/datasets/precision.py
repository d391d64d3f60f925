"""Features are held in float32, unless one varies in digits that float32 does not have."""

import numpy as np

_LEAST_VARIATION = 1e-5
"""Of a value's size. Below this, float32 leaves a feature fewer than a hundred steps."""
_ROUNDING_ERROR = 1e-14
_CELLS_SAMPLED = 2**16
_ROWS_SAMPLED = (16, 1024)
_LARGEST_EXACT_INTEGER = 2**24


def exact_dtype(x: np.ndarray) -> type:
    """The smaller of float32 and float64 that is known to hold all of an array's values."""
    if x.dtype.kind in "iu":
        is_exact = max(-int(x.min()), int(x.max())) <= _LARGEST_EXACT_INTEGER
    else:
        is_exact = x.dtype.kind in "bf" and x.dtype.itemsize <= 4
    return np.float32 if is_exact else np.float64


def sample_rows(count: int, width: int) -> np.ndarray:
    """Enough rows for `has_large_offset`."""
    size = np.clip(_CELLS_SAMPLED // max(width, 1), *_ROWS_SAMPLED)
    return np.random.default_rng(0).choice(count, min(size, count), replace=False)


def has_large_offset(sample: np.ndarray) -> np.ndarray:
    """For each column, whether float32 would blur its values.

    The steps between neighbouring values are judged, so codes and wild cells have no say.
    """
    if sample.dtype == np.float32:
        return np.zeros(sample.shape[1], bool)
    values = np.sort(sample, axis=0)
    steps, sizes = np.diff(values, axis=0), np.abs(values[1:])
    count = (steps > 0).sum(0)
    spans = steps * count
    is_fine = (spans > _ROUNDING_ERROR * sizes) & (spans < _LEAST_VARIATION * sizes)
    is_rounded = np.abs(values.astype(np.float32) - values) > 0
    return (4 * is_fine.sum(0) > count) & is_rounded.any(0)
