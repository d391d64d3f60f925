"""All the bands of an image, and whether one that is tagged as alpha holds data."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from pyro_dg.datasets.images.pixels import Picture, as_picture, from_bytes
from pyro_dg.datasets.layouts.records import Unreadable

_NOISE = 0.03
"""Resizing and matting leave an alpha this far from clear or opaque."""
_LEAST_GROUND = 0.1


class Bands(NamedTuple):
    values: np.ndarray
    """[height, width, bands], upright. Bytes, or floats with NaN for a gap."""
    alpha: str | None = None
    """Pillow's mode, if the last band is tagged as alpha."""
    is_transparent: bool = False
    """Whether that band is applied, where the image is read as grey or colour."""
    alpha_is_data: bool = False

    @property
    def untagged(self) -> int:
        return self.values.shape[-1] - bool(self.alpha)

    def as_grey_or_colour(self) -> Picture:
        """One band is grey, two are red and green, and of more the first three are kept."""
        is_in_bytes = self.values.dtype == np.uint8
        if self.alpha and self.is_transparent and is_in_bytes:
            height, width, _ = self.values.shape
            image = Image.frombytes(self.alpha, (width, height), self.values.tobytes())
            return as_picture(image.convert(self.alpha.upper()))
        values = self.values[..., : min(self.untagged, 3)]
        if values.shape[-1] == 2:
            empty = 0 if is_in_bytes else np.nan
            values = np.pad(values, ((0, 0), (0, 0), (0, 1)), constant_values=empty)
        return from_bytes(values) if is_in_bytes else values

    def chosen(self, numbers: Sequence[int]) -> np.ndarray:
        """The bands are numbered from 1."""
        if (count := self.values.shape[-1]) < max(numbers):
            raise Unreadable(
                f"an image with {count} band{'s' * (count > 1)}, but band {max(numbers)} is read"
            )
        return self.values[..., np.subtract(numbers, 1)]


def bands_of(image: Image.Image) -> Bands:
    """Of an image that Pillow reads in full. Its formats seldom keep data in their alpha."""
    if image.mode not in ("LA", "RGBA"):
        return Bands(np.atleast_3d(np.asarray(as_picture(image))))
    values = np.asarray(ImageOps.exif_transpose(image))
    # A tint has one alpha throughout, and a drawing one colour.
    varies = np.ptp(values, axis=(0, 1)) > 0
    is_data = varies[-1] and varies[:-1].any() and holds_data(values[..., -1], 255)
    is_data = is_data and not _is_soft_cut_out(values)
    return Bands(values, image.mode, True, bool(is_data))


def holds_data(alpha: np.ndarray, opaque: float) -> bool:
    """Most programs call any fourth band alpha. Of what a real one shows, most is opaque."""
    solid, shown = (np.count_nonzero(alpha > share * opaque) for share in (1 - _NOISE, _NOISE))
    return bool(2 * solid <= shown)


def _is_soft_cut_out(values: np.ndarray) -> bool:
    """Thin strokes and shadows are mostly translucent, but there is nothing behind their ground."""
    alpha = values[..., -1]
    ground = values[alpha == 0]
    is_blank = len(ground) >= _LEAST_GROUND * alpha.size and not np.ptp(ground, axis=0).any()
    return bool(is_blank and alpha.max() > 255 / 2)
