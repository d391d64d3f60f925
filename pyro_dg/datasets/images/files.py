"""From labelled image files to examples."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike

from pyro_dg.console import track
from pyro_dg.datasets.examples import Examples, Shape
from pyro_dg.datasets.images import dicom, faults, pixels, windows
from pyro_dg.datasets.images.decoding import Decoder, header_of, picture_of
from pyro_dg.datasets.images.schema import ImageSchema
from pyro_dg.datasets.images.threads import in_threads
from pyro_dg.datasets.layouts.records import (
    Record,
    Unreadable,
    as_examples,
    unreadable_error,
    warn_of_skipped,
)
from pyro_dg.datasets.reader import CHUNK, Collected
from pyro_dg.datasets.storage.cache import Fill, cached_array
from pyro_dg.datasets.storage.listing import File, Skipped

_HEADER = np.dtype(
    [
        *[(name, "?") for name in ("readable", "grey", "deep")],
        *[(name, "i4") for name in ("width", "height", "bands")],
        *[(name, "?") for name in ("has_alpha", "alpha_is_data")],
        ("range", "f8", 3),  # of a deep image's first band
    ]
)


@dataclass(frozen=True, kw_only=True)
class ImageFiles(Collected):
    """The records of readable images, each with its file's stamp and header."""

    stamps: list[bytes]
    headers: np.ndarray

    @property
    def files(self) -> list[File]:
        return [record.file for record in self.items]

    def cached(
        self, purpose: str, schema: ImageSchema, shape: Shape, dtype: DTypeLike, fill: Fill
    ) -> np.ndarray:
        """An array that depends on these files, and on all that `purpose` spells out."""
        return cached_array(_key(purpose, self.stamps, schema.decoder), shape, dtype, fill)


def with_headers(collected: Collected, schema: ImageSchema) -> ImageFiles:
    """Open each record's file, and refuse or leave out those that cannot be read."""
    records = collected.items
    files = [record.file for record in records]
    stamps = [file.stamp() for file in track(files, "Checking for changes")]
    headers = _headers(files, stamps, schema.decoder, thorough=schema.skip_unreadable)
    if not (schema.skip_unreadable or headers["readable"].all()):
        headers = _headers(files, stamps, schema.decoder, thorough=True)  # one error names them all
    readable = np.flatnonzero(headers["readable"])
    if len(readable) < len(files):
        broken = _diagnose([files[row] for row in np.flatnonzero(~headers["readable"])], schema)
        if not (schema.skip_unreadable and len(readable)):
            raise unreadable_error(broken, "image")
        warn_of_skipped(broken, "image")
        collected.skipped.extend(broken)
        records, stamps = [records[row] for row in readable], [stamps[row] for row in readable]
    return ImageFiles(
        **vars(collected) | {"items": records}, stamps=stamps, headers=headers[readable]
    )


def value_ranges(images: ImageFiles, schema: ImageSchema) -> np.ndarray:
    """[images, bands, 3], as `faults` takes them."""
    files, headers = images.files, images.headers
    deep = np.flatnonzero(headers["deep"])
    if not len(deep) or (headers["grey"][deep].all() and not schema.bands):
        return headers["range"][:, None]

    def fill(ranges: np.ndarray) -> None:
        def write(place: int) -> None:
            with suppress(Unreadable):  # It is named when all are decoded.
                picture = schema.decoder.decode(files[deep[place]], schema.bands)
                ranges[deep[place]] = ranges_of(picture)

        ranges[:] = np.nan
        in_threads(write, len(deep), "Looking at bands")

    shape = len(files), len(schema.bands) or 3, 3
    return np.array(images.cached(f"ranges of {schema.bands}", schema, shape, float, fill))


def ranges_of(picture: pixels.Picture) -> np.ndarray:
    """A row of `value_ranges`, or one band that stands for all."""
    values = pixels.deep_values(picture)
    return np.full((1, 3), np.nan) if values is None else windows.band_ranges(values)


def decode_all(images: ImageFiles, schema: ImageSchema) -> Examples:
    """Into the cache, from which they are mapped."""
    files = images.files

    def fill(store: np.ndarray) -> None:
        if broken := _decode_into(store, files, schema, "Reading images"):
            raise unreadable_error(list(broken.values()), "image")

    reading = schema.bands, schema.window, schema.band_windows, bool(schema.window_per_image)
    store = images.cached(f"pixels {reading}", schema, (len(files), *schema.shape), np.uint8, fill)
    flags = faults.flags(value_ranges(images, schema), schema)
    return replace(as_examples(store, images.items, "image"), flags=flags)


def decode_in_chunks(records: list[Record], schema: ImageSchema) -> Iterator[Examples]:
    """Into memory, for images that are read once."""
    broken: list[Skipped] = []
    for start in range(0, len(records), CHUNK):
        part = records[start : start + CHUNK]
        x = np.empty((len(part), *schema.shape), np.uint8)
        ranges = np.full((len(part), len(schema.bands) or 3, 3), np.nan)
        failed = _decode_into(x, [record.file for record in part], schema, ranges=ranges)
        broken += failed.values()
        if failed and (not schema.skip_unreadable or len(broken) == len(records)):
            raise unreadable_error(broken, "image")
        if rows := [row for row in range(len(x)) if row not in failed]:
            examples = replace(as_examples(x, part, "image"), flags=faults.flags(ranges, schema))
            yield examples.take(np.array(rows))
    if broken:
        warn_of_skipped(broken, "image")


def _decode_into(
    store: np.ndarray,
    files: Sequence[File],
    schema: ImageSchema,
    title: str = "",
    ranges: np.ndarray | None = None,
) -> dict[int, Skipped]:
    """Write each file's pixels, and its ranges, into its row. Returns the unread rows."""
    broken = {}

    def write(row: int) -> None:
        try:
            picture = schema.decoder.decode(files[row], schema.bands)
            store[row] = schema.to_pixels(picture, store.shape[1:])
            if ranges is not None:
                ranges[row] = ranges_of(picture)
        except Unreadable as error:
            broken[row] = Skipped(files[row].path, str(error))

    in_threads(write, len(files), title)
    return dict(sorted(broken.items()))


def _key(purpose: str, stamps: list[bytes], decoder: Decoder) -> str:
    return f"{purpose}, {decoder.name}, {hashlib.sha256(b' '.join(stamps)).hexdigest()}"


def _headers(
    files: list[File], stamps: list[bytes], decoder: Decoder, *, thorough: bool
) -> np.ndarray:
    """Each file's header. Pixels are decoded only for their range, or to be `thorough`."""

    def fill(headers: np.ndarray) -> None:
        def write(row: int) -> None:
            with suppress(Unreadable), decoder.opened(files[row]) as image:
                header = header_of(image)
                picture = picture_of(image) if header.deep or thorough else None
                headers[row] = (True, *header, np.nan if picture is None else ranges_of(picture)[0])

        in_threads(write, len(files), "Looking at images")

    # A file's name, or a missing library, can be the reason that it is refused.
    reasons = [file.suffix for file in files] + dicom.installed_libraries()
    named = [*stamps, repr(reasons).encode()]
    key = _key(f"headers {thorough}", named, decoder)
    return np.array(cached_array(key, (len(files),), _HEADER, fill))


def _diagnose(files: list[File], schema: ImageSchema) -> list[Skipped]:
    plain = schema.updated(bands=(), band_windows=())
    broken = _decode_into(np.empty((len(files), 1, 1, 1), np.uint8), files, plain)
    fleeting = "unreadable at times: check its disk, and empty the cache"
    return [broken.get(row, Skipped(file.path, fleeting)) for row, file in enumerate(files)]
