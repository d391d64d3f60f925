"""Images that come as arrays, as Pillow's images or in a torch Dataset."""

from contextlib import suppress
from dataclasses import replace
from pathlib import PurePath

import numpy as np
from PIL import Image

from pyro_dg.datasets.examples import Examples, Shape
from pyro_dg.datasets.images import faults, pixels
from pyro_dg.datasets.images.decoding import picture_of
from pyro_dg.datasets.images.files import ranges_of
from pyro_dg.datasets.images.schema import ImageSchema
from pyro_dg.datasets.layouts.masks import find_masks
from pyro_dg.datasets.layouts.records import Unreadable
from pyro_dg.datasets.storage.listing import File
from pyro_dg.datasets.torch_names import Origin
from pyro_dg.errors import InputError

_FILES_OPENED = 16


def wanted_shape(shape: Shape, schema: ImageSchema) -> Shape:
    channels, height, width = shape
    side = schema.image_size
    return schema.channels_for(schema.bands) or channels, side or height, side or width


def is_one_image(array: np.ndarray, shape: Shape) -> bool:
    if array.ndim != 3:
        return array.shape == shape[1:]
    if shape[0] == 1 and array.shape[1:] == shape[1:]:
        return False  # A stack of grey images.
    return bool({array.shape[0], array.shape[2]} & {1, 3, shape[0]})


def from_arrays(images: np.ndarray, shape: Shape, schema: ImageSchema) -> np.ndarray:
    """Images in store form, treated as files are. They may hold the chosen bands alone."""
    found, wanted, bands = images.shape[1], shape[0], schema.bands
    if bands and max(bands) <= found:
        if bands != tuple(range(1, found + 1)):
            images = images[:, np.subtract(bands, 1)]
    elif found != wanted and (bands or not {found, wanted} <= {1, 3}):
        raise InputError(
            f"The images have {found} channel{'s' * (found > 1)}, but {wanted} are read. Give "
            "those alone, without any alpha channel. For training, choose some as in bands=1,2,3."
        )
    return pixels.reshaped(images, shape, schema.window)


def from_pil(image: Image.Image, shape: Shape, schema: ImageSchema) -> tuple[np.ndarray, str]:
    """Its pixels and its flag."""
    try:
        picture = picture_of(image, schema.bands)
    except Unreadable as error:
        raise InputError(f"An input is {error}. Give images like the run's own.") from error
    # A run that is yet to train has no usual faults to judge by.
    flags = faults.flags(ranges_of(picture)[None], schema) if schema.shape else None
    return schema.to_pixels(picture, shape), "" if flags is None else flags[0]


def from_item(
    image: Image.Image, index: int, shape: Shape, schema: ImageSchema
) -> tuple[np.ndarray, str]:
    """`from_pil`, for an item of a Dataset. Without a `shape`, it sets that of all."""
    if pixels.is_deep(image.mode) and not (
        schema.window or schema.window_per_image or schema.shape
    ):
        raise InputError(
            f"Item {index} of the Dataset has over 8 bits a pixel. Say which values are black "
            "and white, as in window=(0, 4095) for 12-bit scans."
        )
    if not shape:
        side = pixels.default_side({image.size})
        shape = wanted_shape((3, side, side), schema)
    return from_pil(image, shape, schema)


def flagged(examples: Examples, flags: dict[int, str]) -> Examples:
    if not any(flags.values()):
        return examples
    column = np.array([flags.get(row, "") for row in range(len(examples))], object)
    return replace(examples, flags=column)


def checked_image_folder(origins: list[Origin], schema: ImageSchema) -> dict[int, str]:
    """The flags of the images that its loader spoils. No run is trained on those, or on masks."""
    cut = {row: origin.path for row, origin in enumerate(origins) if origin.is_cut_to_bytes}
    sample = list(cut.values())[:: len(cut) // _FILES_OPENED + 1]
    clipped = next(filter(_exceeds_a_byte, sample), None)
    if schema.shape:
        return {row: "saturated" for row, path in cut.items() if clipped and _exceeds_a_byte(path)}
    cure = "Give the folder itself instead of an ImageFolder"
    if clipped:
        raise InputError(
            f"{clipped} has over 8 bits a pixel, and torchvision's loader turns all values above "
            f"255 white. {cure}."
        )
    files = [File(origin.path, PurePath(origin.path).parts) for origin in origins if origin.path]
    if masks := find_masks(files):
        raise InputError(
            f"{len(masks):,} of the Dataset's {len(files):,} images are masks of the others, such "
            f"as {min(mask.path for mask in masks)}. {cure}, to leave them out. If they are "
            "examples, list all images in a manifest."
        )
    return {}


def _exceeds_a_byte(path: str) -> bool:
    with suppress(OSError), Image.open(path) as image:
        return pixels.is_deep(image.mode) and np.asarray(image).max() > 255
    return False
