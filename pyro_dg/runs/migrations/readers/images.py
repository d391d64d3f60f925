"""How earlier releases read images and their folders."""

from typing import IO, ClassVar

import numpy as np
from PIL import Image, ImageFile
from tifffile import PHOTOMETRIC

from pyro_dg.datasets.images import dicom, tiff
from pyro_dg.datasets.images.bands import Bands
from pyro_dg.datasets.images.decoding import Decoder
from pyro_dg.datasets.images.limits import VOLUME
from pyro_dg.datasets.layouts.masks import find_masks
from pyro_dg.datasets.layouts.records import Unreadable
from pyro_dg.datasets.schema import Level, Schema
from pyro_dg.datasets.storage.listing import File

EARLIER_IMAGE_FIELDS = {
    "group_tags": (),
    # These runs did not note what their window does to their own images.
    "usual_faults": ("above", "below", "glaring", "dark", "flat"),
}


class EarlierDecoder(Decoder):
    """A DICOM file's padding is a value like any other."""

    name = f"earlier {Decoder.name}"

    def read_scan(self, stream: IO[bytes]) -> Image.Image:
        return dicom.read_scan(stream, hides_padding=False)


class EarlierImages(Schema):
    """Formats 1 to 3 took the levels of folders by their position."""

    decoder: ClassVar[Decoder] = EarlierDecoder()

    def folder_levels(self, depth: int) -> tuple[Level, ...]:
        by_depth: dict[int, tuple[Level, ...]] = {1: ("class",), 2: ("domain", "class")}
        return self.folders or by_depth.get(depth, ())

    def masks_among(self, files: list[File]) -> set[File]:
        return find_masks(files)


class FirstDecoder(EarlierDecoder):
    """Colour in PPM and JPEG 2000 has 8 bits, and a TIFF file is its first page as stored."""

    name = f"first {Decoder.name}"

    def read_tiff(self, stream: IO[bytes]) -> Image.Image | Bands:
        with tiff.open_tiff(stream) as file:
            page = file.pages.first
            if len(file.pages) > 1 and file.pages[1].shape == page.shape:
                raise Unreadable(VOLUME)
            if page.photometric == PHOTOMETRIC.MINISWHITE and page.dtype != np.uint8:
                page.photometric = PHOTOMETRIC.MINISBLACK
            return tiff.read_page(stream, file, page, no_data=None)

    def deep_bands(self, stream: IO[bytes], image: ImageFile.ImageFile) -> None:
        return None


class FirstImages(Schema):
    """The first reader knew no masks."""

    decoder: ClassVar[Decoder] = FirstDecoder()

    def masks_among(self, files: list[File]) -> set[File]:
        return set()

    def is_mask_column(self, name: str) -> bool:
        return False
