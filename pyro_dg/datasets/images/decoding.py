"""Opening image files, and saying what is wrong with those that cannot be used."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from typing import IO, NamedTuple

import imagecodecs
import numpy as np
import PIL
import tifffile
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from pyro_dg.datasets.images import dicom, tiff
from pyro_dg.datasets.images.bands import Bands, bands_of, holds_data
from pyro_dg.datasets.images.limits import TOO_LARGE, VOLUME, require_readable_size
from pyro_dg.datasets.images.pixels import Picture, as_picture, is_deep, is_grey
from pyro_dg.datasets.layouts.records import Unreadable
from pyro_dg.datasets.storage.listing import File, Skipped
from pyro_dg.datasets.storage.suffixes import DICOM_SUFFIXES, IMAGE_SUFFIXES

# Naming the formats keeps Pillow from handing a file to another program, as it does with EPS.
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM", "JPEG2000")
_JPEG_2000_START = b"\xff\x4f\xff\x51"

_REFUSALS = {
    (".nii", ".nii.gz", ".mha", ".mhd", ".nrrd", ".mgz"): VOLUME,
    (".svs", ".ndpi", ".mrxs", ".czi"): "a whole slide, which is not read: export tiles as PNG",
    (".heic", ".heif", ".avif"): "in a format that is not read: convert it to JPEG or PNG",
}


class Header(NamedTuple):
    grey: bool
    deep: bool
    width: int
    height: int
    bands: int
    """Without one that is tagged as alpha."""
    has_alpha: bool = False
    alpha_is_data: bool = False


def is_image(file: File) -> bool:
    """Whether a file is meant as one. A volume is, so that it is refused with advice."""
    return file.suffix in IMAGE_SUFFIXES or bool(refusal(file)) or dicom.is_scan(file)


def keep_images(files: list[File], skipped: list[Skipped]) -> list[File]:
    images = []
    for file in files:
        if is_image(file):
            images.append(file)
        else:
            skipped.append(Skipped(file.path, "not an image"))
    return images


class Decoder:
    name = f"decoder 4, Pillow {PIL.__version__}, tifffile {tifffile.__version__}"
    """Part of every cache key. Count it up when a file would give other pixels than before."""

    @contextmanager
    def opened(self, file: File) -> Iterator[Image.Image | Bands]:
        """An image with only its header read, or its bands. Any failure is `Unreadable`."""
        try:
            if advice := refusal(file):
                raise Unreadable(advice)
            with file.open() as stream:
                if file.suffix in DICOM_SUFFIXES or dicom.has_signature(stream):
                    yield self.read_scan(stream)
                    return
                if tiff.has_signature(stream):
                    yield self.read_tiff(stream)
                    return
                with Image.open(stream, formats=_FORMATS) as image:
                    require_readable_size(*image.size)
                    if _is_stack(image):
                        raise Unreadable(VOLUME)
                    if _has_deep_colour(image):
                        yield _deep_colour(file, image)
                        return
                    values = self.deep_bands(stream, image)
                    yield image if values is None else Bands(values)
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

    def decode(self, file: File, bands: Sequence[int] = ()) -> Picture:
        """The file's pixels, at their full depth: in these bands, or else in grey or colour."""
        with self.opened(file) as image:
            return picture_of(image, bands)

    def read_scan(self, stream: IO[bytes]) -> Image.Image:
        return dicom.read_scan(stream)

    def read_tiff(self, stream: IO[bytes]) -> Image.Image | Bands:
        return tiff.read_picture(stream)

    def deep_bands(self, stream: IO[bytes], image: ImageFile.ImageFile) -> np.ndarray | None:
        return _deep_bands(stream, image)


def header_of(image: Image.Image | Bands) -> Header:
    """Of what is `opened`."""
    if isinstance(image, Image.Image):
        if image.mode not in ("LA", "RGBA"):
            grey = is_grey(image.mode)
            return Header(grey, is_deep(image.mode), *image.size, 1 if grey else 3)
        image = bands_of(image)
    height, width, _ = image.values.shape
    count, deep = image.untagged, image.values.dtype != np.uint8
    return Header(count == 1, deep, width, height, count, bool(image.alpha), image.alpha_is_data)


def picture_of(image: Image.Image | Bands, bands: Sequence[int] = ()) -> Picture:
    """`decode`, for a file that is `opened` already."""
    picture: Picture
    if bands:
        picture = (image if isinstance(image, Bands) else bands_of(image)).chosen(bands)
    else:
        picture = image.as_grey_or_colour() if isinstance(image, Bands) else as_picture(image)
    if isinstance(picture, np.ndarray) and not np.isfinite(picture).any():
        raise Unreadable("not finite anywhere, and so holds no data")
    return picture


def _has_deep_colour(image: Image.Image) -> bool:
    """Whether a PNG that is not yet loaded has 16 bits in each of several channels."""
    layouts = [str(tile.args) for tile in getattr(image, "tile", ())]
    return image.mode in ("RGB", "RGBA") and any(layout.endswith(";16B") for layout in layouts)


def _deep_colour(file: File, image: Image.Image) -> Bands:
    """Pillow keeps only the high byte of such images, which leaves 12-bit scans nearly black.

    Decoding again with the byte order swapped gives the low byte.
    """
    with file.open() as stream, Image.open(stream, formats=_FORMATS) as again:
        (tile,) = again.tile
        is_grey_alpha = str(tile.args).startswith("LA")
        again.tile = [tile._replace(args="RGBA" if is_grey_alpha else f"{again.mode};16L")]
        low = np.asarray(ImageOps.exif_transpose(again))
    high = np.asarray(ImageOps.exif_transpose(image), dtype=np.float32)
    values = 256 * high[..., ::3] + low[..., 1::2] if is_grey_alpha else 256 * high + low
    if image.mode == "RGB":
        return Bands(values)
    is_data = holds_data(values[..., -1], 2**16 - 1)
    return Bands(values, "LA" if is_grey_alpha else "RGBA", alpha_is_data=is_data)


def _deep_bands(stream: IO[bytes], image: ImageFile.ImageFile) -> np.ndarray | None:
    """Colour of over 8 bits in PPM or JPEG 2000, on the 16-bit scale that Pillow gives to grey."""
    if image.format not in ("PPM", "JPEG2000") or image.mode not in ("LA", "RGB", "RGBA"):
        return None
    stream.seek(0)
    content = stream.read()
    if image.format == "JPEG2000":
        bits = (content[content.index(_JPEG_2000_START) + 42] & 0x7F) + 1  # of the first band
        if bits <= 8:
            return None
        values = imagecodecs.jpeg2k_decode(content)[..., : 1 if image.mode == "LA" else 3]
        return values.astype(np.float32) * 2 ** (16 - bits)
    ((_, _, start, layout),) = image.tile
    if not isinstance(layout, tuple) or layout[-1] <= 255:
        return None
    # Pillow keeps the depth of grey, so call it a grey image of three times the width.
    kind = b"P2" if content.startswith(b"P3") else b"P5"
    header = b"%s %d %d %d\n" % (kind, len(image.mode) * image.width, image.height, layout[-1])
    with Image.open(BytesIO(header + content[start:]), formats=["PPM"]) as grey:
        return np.asarray(grey, np.float32).reshape(image.height, image.width, -1)[..., :3]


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
