"""From a picture in any mode and size to the bytes that a model sees."""

import numpy as np
from PIL import Image, ImageOps

from pyro_dg.datasets.images.windows import Window, alters_bytes, full_scale, value_range

Picture = Image.Image | np.ndarray
"""An 8-bit image, L or RGB, or [height, width, bands] in bytes or floats. NaN is a gap."""

SMALLEST_SIDE, DEFAULT_SIDE, LARGEST_SIDE = 8, 64, 2048

_GREY_MODES = ("1", "L", "LA", "I", "F")


def is_deep(mode: str) -> bool:
    """Whether a Pillow mode has over 8 bits a channel."""
    return mode in ("I", "F") or mode.startswith("I;")


def is_grey(mode: str) -> bool:
    return mode in _GREY_MODES or is_deep(mode)


def deep_values(picture: Picture) -> np.ndarray | None:
    """None if it has 8 bits."""
    return picture if isinstance(picture, np.ndarray) and picture.dtype != np.uint8 else None


def as_picture(image: Image.Image) -> Picture:
    """The image upright, in grey or RGB, with white behind whatever is transparent."""
    image = ImageOps.exif_transpose(image)
    if is_deep(image.mode):
        return np.asarray(image, dtype=np.float32)[..., None]
    mode = "L" if is_grey(image.mode) else "RGB"
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == mode else image.convert(mode)


def has_colour(picture: Picture) -> bool:
    """False for grey pictures, even when they were saved as RGB."""
    values = np.asarray(picture)
    if values.ndim == 2:
        return False
    if values.dtype != np.uint8:
        return bool(((values > values[..., :1]) | (values < values[..., :1])).any())
    spread = values.max(axis=-1) - values.min(axis=-1)
    return bool(spread.max() > 2)  # JPEG and CMYK round each channel on its own.


def default_side(sizes: set[tuple[int, int]]) -> int:
    """The images' own side if they are small squares of one size."""
    width, height = next(iter(sizes))
    is_small_square = len(sizes) == 1 and width == height < DEFAULT_SIDE
    return max(width, SMALLEST_SIDE) if is_small_square else DEFAULT_SIDE


def to_pixels(picture: Picture, shape: tuple[int, ...], window: Window | None) -> np.ndarray:
    """Window, convert and resize to uint8 of `shape`, which is [channels, height, width]."""
    if (values := deep_values(picture)) is not None:
        picture = windowed(values, *(window or full_scale(*value_range(values))))
    elif window and alters_bytes(window):
        picture = windowed(np.atleast_3d(np.asarray(picture)), *window)
    channels, height, width = shape
    if isinstance(picture, Image.Image):
        parts = [picture]
    else:
        is_grey_or_colour = picture.shape[-1] in (1, 3)
        bands = [picture] if is_grey_or_colour else np.dsplit(picture, picture.shape[-1])
        parts = list(map(from_bytes, bands))
    if channels == 1:
        parts = [part.convert("L") for part in parts]
    resized = [
        np.asarray(part.resize((width, height), Image.Resampling.BILINEAR)) for part in parts
    ]
    return np.broadcast_to(np.dstack(resized).transpose(2, 0, 1), shape)


def reshaped(images: np.ndarray, shape: tuple[int, ...], window: Window | None) -> np.ndarray:
    """Images in store form, treated as if they had been read from files."""
    if images.shape[1:] == shape and not alters_bytes(window):
        return images
    result = np.empty((len(images), *shape), np.uint8)
    for row, image in enumerate(images):
        result[row] = to_pixels(image.transpose(1, 2, 0), shape, window)
    return result


def from_bytes(values: np.ndarray) -> Image.Image:
    """An image from uint8 [height, width, channels]."""
    return Image.fromarray(values[..., 0] if values.shape[-1] == 1 else values)


def windowed(values: np.ndarray, low: float | np.ndarray, high: float | np.ndarray) -> np.ndarray:
    """In bytes. Each band may have its own `low` and `high`."""
    with np.errstate(over="ignore"):
        scaled = (values.astype(np.result_type(values, np.float32)) - low) * (255 / (high - low))
    return np.rint(np.nan_to_num(scaled).clip(0, 255)).astype(np.uint8)
