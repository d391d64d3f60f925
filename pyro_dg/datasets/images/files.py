"""From labelled image files to examples."""

import hashlib
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyro_dg.console import log, track
from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.images import dicom, pixels, windows
from pyro_dg.datasets.images.decoding import Decoder, header_of, picture_of
from pyro_dg.datasets.images.schema import ImageSchema
from pyro_dg.datasets.layouts.records import (
    Record,
    Unreadable,
    as_examples,
    source_rows,
    unreadable_error,
    warn_of_skipped,
)
from pyro_dg.datasets.reader import CHUNK, Collected
from pyro_dg.datasets.splitting.settings import SplitSettings
from pyro_dg.datasets.storage.cache import cached_array
from pyro_dg.datasets.storage.listing import File, Skipped

_FILES_PER_TASK = 32
_MOST_THREADS = 8
_HEADER = np.dtype(
    [
        *[(name, "?") for name in ("readable", "grey", "deep")],
        *[(name, "i4") for name in ("width", "height", "bands")],
        *[(name, "f8") for name in ("low", "high")],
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


def fit_files(images: ImageFiles, draft: ImageSchema, split: SplitSettings) -> ImageSchema:
    """Size, channels and window, if not set, follow from the source images."""
    sources, files = source_rows(images.items, split), images.files
    headers = images.headers[sources]
    side = draft.image_size or pixels.default_side(set(headers[["width", "height"]].tolist()))
    coloured = [(files[row], images.stamps[row]) for row in np.array(sources)[~headers["grey"]]]
    channels = draft.channels or _channels(coloured, draft.decoder)
    window = draft.window or _window(headers)
    return draft.updated(
        image_size=side, channels=channels, window=window, shape=(channels, side, side)
    )


def decode_all(images: ImageFiles, schema: ImageSchema) -> Examples:
    """Into the cache, from which they are mapped."""
    files, headers = images.files, images.headers
    _warn_of_poor_window(files, np.c_[headers["low"], headers["high"]], schema.window)
    if len(rich := np.flatnonzero(headers["bands"] > 3)):
        log.warning(
            "%d of %d images have over three bands, such as %s. Only the first three are read: "
            "to use others, save those first.",
            *(len(rich), len(files), files[rich[0]].path),
        )

    def fill(store: np.ndarray) -> None:
        if broken := _decode_into(store, files, schema, "Reading images"):
            raise unreadable_error(list(broken.values()), "image")

    key = _key(f"pixels {schema.window}", images.stamps, schema.decoder)
    store = cached_array(key, (len(files), *schema.shape), np.uint8, fill)
    return as_examples(store, images.items, "image")


def decode_in_chunks(records: list[Record], schema: ImageSchema) -> Iterator[Examples]:
    """Into memory, for images that are read once."""
    files = [record.file for record in records]
    broken: list[Skipped] = []
    ranges = np.full((len(files), 2), np.nan)
    for start in range(0, len(files), CHUNK):
        part = slice(start, start + CHUNK)
        x = np.empty((len(files[part]), *schema.shape), np.uint8)
        failed = _decode_into(x, files[part], schema, ranges=ranges[part])
        broken += failed.values()
        if failed and (not schema.skip_unreadable or len(broken) == len(files)):
            raise unreadable_error(broken, "image")
        if rows := [row for row in range(len(x)) if row not in failed]:
            yield as_examples(x, records[part], "image").take(np.array(rows))
    if broken:
        warn_of_skipped(broken, "image")
    _warn_of_poor_window(files, ranges, schema.window)


def _decode_into(
    store: np.ndarray,
    files: Sequence[File],
    schema: ImageSchema,
    title: str = "",
    ranges: np.ndarray | None = None,
) -> dict[int, Skipped]:
    """Write each file's pixels, and a deep one's range, into its row. Returns the unread rows."""
    broken = {}

    def write(row: int) -> None:
        try:
            picture = schema.decoder.decode(files[row])
            store[row] = pixels.to_pixels(picture, store.shape[1:], schema.window)
            if ranges is not None and isinstance(picture, np.ndarray):
                ranges[row] = windows.value_range(picture)
        except Unreadable as error:
            broken[row] = Skipped(files[row].path, str(error))

    _in_threads(write, len(files), title)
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
                picture = picture_of(files[row], image) if header.deep or thorough else None
                values = windows.value_range(np.asarray(picture)) if header.deep else (np.nan,) * 2
                headers[row] = (True, *header, *values)

        _in_threads(write, len(files), "Looking at images")

    # A file's name, or a missing library, can be the reason that it is refused.
    reasons = [file.suffix for file in files] + dicom.installed_libraries()
    named = [*stamps, repr(reasons).encode()]
    key = _key(f"headers {thorough}", named, decoder)
    return np.array(cached_array(key, (len(files),), _HEADER, fill))


def _diagnose(files: list[File], schema: ImageSchema) -> list[Skipped]:
    broken = _decode_into(np.empty((len(files), 1, 1, 1), np.uint8), files, schema)
    fleeting = "unreadable at times: check its disk, and empty the cache"
    return [broken.get(row, Skipped(file.path, fleeting)) for row, file in enumerate(files)]


def _channels(candidates: list[tuple[File, bytes]], decoder: Decoder) -> int:
    def is_coloured(file: File) -> bool:
        with suppress(Unreadable):  # It is named along with the others when all are decoded.
            return pixels.has_colour(decoder.decode(file))
        return False

    def fill(answer: np.ndarray) -> None:
        with _quiet_decoders():
            answer[0] = any(is_coloured(file) for file, _ in candidates)

    key = _key("colour", [stamp for _, stamp in candidates], decoder)
    return 3 if cached_array(key, (1,), bool, fill)[0] else 1


def _window(headers: np.ndarray) -> windows.Window | None:
    deep = headers[~np.isnan(headers["low"])]
    if not len(deep):
        return None
    extent = float(deep["low"].min()), float(deep["high"].max())
    window = windows.window_for(*extent)
    harms_others = windows.alters_bytes(window) and not headers["deep"].all()
    return windows.full_scale(*extent) if harms_others else window


def _warn_of_poor_window(
    files: list[File], ranges: np.ndarray, window: windows.Window | None
) -> None:
    """`ranges` holds the lowest and highest value of each deep image, and NaN for the others."""
    floors, peaks = ranges.T
    if window is None:
        if len(rows := np.flatnonzero(~np.isnan(peaks))):
            log.warning(
                "No training image has over 8 bits, but %d others do, such as %s. Each is scaled "
                "by the bits that it uses; give them one scale with --set window=LOW,HIGH.",
                *(len(rows), files[rows[0]].path),
            )
        return
    low, high = window
    span = high - low
    is_black, is_white = peaks < low + span / 15, (peaks > high + 3 * span) | (floors > high)
    is_flat = (floors < peaks) & (peaks - floors < span / 64) & ~is_black & ~is_white
    faults = {"nearly black": is_black, "largely white": is_white, "nearly flat": is_flat}
    for fault, found in faults.items():
        rows = np.flatnonzero(found)
        if len(rows):
            log.warning(
                "In the window %g to %g, %d of %d images come out %s, such as %s. "
                "Save all scans on one scale, or choose with --set window=LOW,HIGH.",
                *(low, high, len(rows), len(files), fault, files[rows[0]].path),
            )


@contextmanager
def _quiet_decoders() -> Iterator[None]:
    """Pillow and pydicom warn of odd metadata, and of sizes below our own limit."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"(PIL|pydicom)\.")
        yield


def _in_threads(work: Callable[[int], Any], count: int, title: str) -> None:
    """Call `work` on each row. Pillow lets other threads run while it decodes."""

    def run(start: int) -> None:
        for row in range(start, min(start + _FILES_PER_TASK, count)):
            work(row)

    starts = range(0, count, _FILES_PER_TASK)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    pool = ThreadPoolExecutor(min(cores or 1, _MOST_THREADS))
    with _quiet_decoders():
        try:
            done = pool.map(run, starts)
            for _ in track(done, title, len(starts)) if title else done:
                pass
        finally:
            pool.shutdown(cancel_futures=True)
