"""Opening image files, and saying what is wrong with those that cannot be used."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from pyro_dg.datasets.images import dicom
from pyro_dg.datasets.images.pixels import Picture, as_picture
from pyro_dg.datasets.images.unreadable import TOO_LARGE, Unreadable, require_readable_size
from pyro_dg.datasets.storage.listing import File, Skipped

# Naming the formats keeps Pillow from handing a file to another program, as it does with EPS.
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM", "JPEG2000")
_SUFFIXES = {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".gif", ".webp"}
_SUFFIXES |= {".ppm", ".pgm", ".pbm", ".pnm", ".jp2"}

_VOLUME = "a volume or a stack of frames, which is not read: export 2-D slices as PNG or TIFF"
_REFUSALS = {
    (".nii", ".nii.gz", ".mha", ".mhd", ".nrrd", ".mgz"): _VOLUME,
    (".svs", ".ndpi", ".mrxs", ".czi"): "a whole slide, which is not read: export tiles as PNG",
    (".heic", ".heif", ".avif"): "in a format that is not read: convert it to JPEG or PNG",
}
_OTHER_BYTE = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def keep_images(files: list[File], skipped: list[Skipped]) -> list[File]:
    """The files meant as images. That includes volumes, so that they are refused with advice."""
    images = []
    for file in files:
        if file.suffix in _SUFFIXES or refusal(file) or dicom.is_scan(file):
            images.append(file)
        else:
            skipped.append(Skipped(file.path, "not an image"))
    return images


@contextmanager
def opened(file: File) -> Iterator[Image.Image]:
    """The image, if possible with only its header read. A failure in the block is `Unreadable`."""
    try:
        if advice := refusal(file):
            raise Unreadable(advice)
        with file.open() as stream:
            if file.suffix in dicom.SUFFIXES or dicom.has_signature(stream):
                yield dicom.read_scan(stream)
                return
            with Image.open(stream, formats=_FORMATS) as image:
                require_readable_size(*image.size)
                if _is_stack(image):
                    raise Unreadable(_VOLUME)
                yield image
    except (Unreadable, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise Unreadable(TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise Unreadable("empty, corrupt or in an unknown format") from error
    except FileNotFoundError as error:
        raise Unreadable("missing, or a link to a missing file") from error
    except (PermissionError, IsADirectoryError) as error:
        raise Unreadable(f"not readable ({error.strerror})") from error
    except Exception as error:  # Decoders raise errors of every type on damaged files.
        raise Unreadable(f"corrupt or truncated ({error})") from error


def decode(file: File) -> Picture:
    """The file's pixels, at their full depth."""
    with opened(file) as image:
        return picture_of(file, image)


def picture_of(file: File, image: Image.Image) -> Picture:
    """`decode`, for a file that is `opened` already."""
    picture = _deep_colour(file, image) if has_deep_colour(image) else as_picture(image)
    if isinstance(picture, np.ndarray) and not np.isfinite(picture).all():
        raise Unreadable("not finite everywhere: replace its NaN and infinite pixels")
    return picture


def has_deep_colour(image: Image.Image) -> bool:
    """Whether an image that is not yet loaded has 16 bits in each of several channels."""
    layouts = [_raw_mode(tile) for tile in getattr(image, "tile", ())]
    return image.mode in ("RGB", "RGBA") and any(
        layout[-4:] in (";16B", ";16L", ";16N") for layout in layouts
    )


def _raw_mode(tile: tuple) -> str:
    arguments = tile[3]
    return str(arguments[0] if isinstance(arguments, tuple) and arguments else arguments)


def _deep_colour(file: File, image: Image.Image) -> np.ndarray:
    """Pillow keeps only the high byte of such images, which leaves 12-bit scans nearly black.

    Decoding again with the byte order swapped gives the low byte.
    """
    with file.open() as stream, Image.open(stream, formats=_FORMATS) as again:
        is_grey_alpha = _raw_mode(again.tile[0]).startswith("LA")
        for place, tile in enumerate(again.tile):
            mode = _raw_mode(tile)
            swapped = "RGBA" if is_grey_alpha else mode[:-1] + _OTHER_BYTE[mode[-1]]
            rest = tile.args[1:] if isinstance(tile.args, tuple) else None
            again.tile[place] = tile._replace(args=swapped if rest is None else (swapped, *rest))
        low = np.asarray(ImageOps.exif_transpose(again))
    high = np.asarray(ImageOps.exif_transpose(image), dtype=np.float32)
    if is_grey_alpha:
        return 256 * high[..., :1] + low[..., 1:2]
    return 256 * high[..., :3] + low[..., :3]


def _is_stack(image: ImageFile.ImageFile) -> bool:
    """A second frame of another size is a thumbnail, and a camera's MPO holds previews."""
    if image.format == "MPO" or not getattr(image, "is_animated", False):
        return False
    size = image.size
    image.seek(1)
    is_stack = image.size == size
    image.seek(0)
    return is_stack


def refusal(file: File) -> str | None:
    """Advice, if the file is a kind of image that is not read."""
    name = file.name.lower()
    return next((advice for ends, advice in _REFUSALS.items() if name.endswith(ends)), None)
