"""What a window does to the deep images that it does not suit.

`ranges` is [images, bands, 3], as `band_ranges` gives them, with NaN for an 8-bit image.
"""

import numpy as np

from pyro_dg.datasets.images.schema import ImageSchema

_OUTSIDE = "outside window"
_FLAGS = {"deep": "over 8 bits", "flat": "low contrast"}


def in_windows(ranges: np.ndarray, windows: np.ndarray) -> dict[str, np.ndarray]:
    """Which images have each fault. `windows` is [bands, 2], or [1, 2] for all."""
    low, high = windows.T
    floors, medians, peaks = np.moveaxis((ranges - low[:, None]) / (high - low)[:, None], -1, 0)
    brightest, widest = np.fmax.reduce(peaks, 1), np.fmax.reduce(peaks - floors, 1)
    return {
        "outside": ((floors > 1) | (peaks < 0)).any(1),
        "above": (medians > 1 + 1 / 16).any(1),
        "below": (medians < -1 / 16).any(1),
        "glaring": brightest > 4,
        "dark": brightest < 1 / 15,
        "flat": (widest > 0) & (widest < 1 / 64),
    }


def found(ranges: np.ndarray, schema: ImageSchema) -> dict[str, np.ndarray]:
    if windows := (schema.window,) if schema.window else schema.band_windows:
        return in_windows(ranges, np.array(windows))
    return {} if schema.window_per_image else {"deep": is_deep(ranges)}


def flags(ranges: np.ndarray, schema: ImageSchema) -> np.ndarray | None:
    """For `Examples.flags`. The model knows the faults that its training images had."""
    reasons = np.full(len(ranges), "", object)
    for fault, has_it in reversed(found(ranges, schema).items()):
        if fault not in schema.usual_faults:
            reasons[has_it] = _FLAGS.get(fault, _OUTSIDE)
    return reasons if (reasons != "").any() else None


def is_deep(ranges: np.ndarray) -> np.ndarray:
    return ~np.isnan(ranges).all((1, 2))
