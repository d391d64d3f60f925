"""How earlier releases read data. Their runs go on reading so, through subclasses of a schema."""

from functools import cache
from typing import IO, Any, ClassVar

import numpy as np
from PIL import Image, ImageFile
from tifffile import PHOTOMETRIC

from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.images import tiff
from pyro_dg.datasets.images.decoding import Decoder
from pyro_dg.datasets.images.limits import VOLUME
from pyro_dg.datasets.layouts.records import Unreadable
from pyro_dg.datasets.schema import Schema
from pyro_dg.datasets.storage.listing import File, Skipped
from pyro_dg.datasets.tables.columns import Columns
from pyro_dg.datasets.torch_names import Origin
from pyro_dg.runs.config import schema_class


@cache
def earlier_schema(kind: str, reader_version: int, labels_as_written: bool) -> type[Schema]:
    """The class of the schema of a run of format 1, 2 or 3."""
    applies = {FirstReader: reader_version == 1, FirstRoles: labels_as_written}
    present = schema_class(kind)
    bases = tuple(base for base, does in applies.items() if does)
    return type(present.__name__, (*bases, present), {"__module__": __name__}) if bases else present


class FirstDecoder(Decoder):
    """Colour in PPM and JPEG 2000 has 8 bits, and a TIFF file is its first page as stored."""

    name = f"first {Decoder.name}"

    def read_tiff(self, stream: IO[bytes]) -> Image.Image | np.ndarray:
        with tiff.open_tiff(stream) as file:
            page = file.pages.first
            if len(file.pages) > 1 and file.pages[1].shape == page.shape:
                raise Unreadable(VOLUME)
            if page.photometric == PHOTOMETRIC.MINISWHITE and page.dtype != np.uint8:
                page.photometric = PHOTOMETRIC.MINISBLACK
            return tiff.read_page(stream, file, page, no_data=None)

    def deep_bands(self, stream: IO[bytes], image: ImageFile.ImageFile) -> None:
        return None


class FirstReader(Schema):
    """It knew no masks, merged no spellings, and looked into no Dataset's wrappers."""

    decoder: ClassVar[Decoder] = FirstDecoder()

    def without_masks(self, files: list[File], skipped: list[Skipped]) -> list[File]:
        return files

    def is_mask_column(self, name: str) -> bool:
        return False

    def with_one_spelling(self, examples: Examples) -> Examples:
        return examples

    def torch_labels(
        self, dataset: Any, labels: list[Any], numbers: list[str], origins: list[Origin]
    ) -> tuple[list[Any], list[Origin]]:
        names = getattr(dataset, "classes", ())
        if all(isinstance(label, int) and 0 <= label < len(names) for label in labels):
            labels = [names[label] for label in labels]
        return labels, [Origin()] * len(labels)


class FirstRoles(Schema):
    """A column y was never a coordinate, and a name such as "activity" marked no header."""

    def outcome_names(self) -> list[str]:
        return []

    def coordinates(self, columns: Columns, taken: set[int], is_recording: bool) -> list[int]:
        return []
