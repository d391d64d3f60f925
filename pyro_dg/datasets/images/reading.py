"""From labelled image files to examples, decoded once into the cache."""

import hashlib
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
import PIL
import tifffile

from pyro_dg.console import log, track
from pyro_dg.datasets.dataset import Dataset
from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.images import dicom, pixels, windows
from pyro_dg.datasets.images.decoding import decode, header_of, opened, picture_of
from pyro_dg.datasets.images.unreadable import Unreadable
from pyro_dg.datasets.settings import DataSettings
from pyro_dg.datasets.storage.cache import cached_array
from pyro_dg.datasets.storage.listing import File, Skipped
from pyro_dg.datasets.tables.names import folded
from pyro_dg.errors import InputError

_DECODER = f"decoder 3, Pillow {PIL.__version__}, tifffile {tifffile.__version__}"
"""Part of every cache key. Count it up when a file would give other pixels than before."""

_FILES_PER_TASK = 32
_MOST_THREADS = 8
_MOST_FILES_NAMED = 5
_HEADER = np.dtype(
    [
        *[(name, "?") for name in ("readable", "grey", "deep")],
        *[(name, "i4") for name in ("width", "height", "bands")],
        *[(name, "f8") for name in ("low", "high")],
    ]
)


class Record(NamedTuple):
    """An image file and what is known of it, with "" for the rest."""

    file: File
    label: str = ""
    domain: str = ""
    group: str = ""
    split: str = ""


def read_images(records: list[Record], settings: DataSettings, skipped: list[Skipped]) -> Dataset:
    """Decode the records. Size, channels and window, if not set, follow from the source images."""
    files = [record.file for record in records]
    stamps = [file.stamp() for file in track(files, "Checking for changes")]
    headers = _survey(files, stamps, settings, thorough=settings.skip_unreadable)
    if not (settings.skip_unreadable or headers["readable"].all()):
        headers = _survey(files, stamps, settings, thorough=True)  # one error names them all
    readable = np.flatnonzero(headers["readable"])
    if len(readable) < len(files):
        broken = _diagnose([files[row] for row in np.flatnonzero(~headers["readable"])], settings)
        if not (settings.skip_unreadable and len(readable)):
            raise unreadable_error(broken)
        warn_of_skipped(broken)
        skipped = skipped + broken
        records, stamps = [records[row] for row in readable], [stamps[row] for row in readable]
        files, headers = [record.file for record in records], headers[readable]

    sources = [row for row, record in enumerate(records) if not is_test(record, settings)]
    sources = sources or list(range(len(records)))
    side = settings.image_size or pixels.default_side(
        set(headers[sources][["width", "height"]].tolist())
    )
    channels = settings.channels or _channels(
        [(files[row], stamps[row]) for row in sources if not headers[row]["grey"]]
    )
    window = settings.window or _window(headers[sources])
    warn_of_poor_window(files, np.c_[headers["low"], headers["high"]], window)
    if len(rich := np.flatnonzero(headers["bands"] > 3)):
        log.warning(
            "%d of %d images have over three bands, such as %s. Only the first three are read: "
            "to use others, save those first.",
            *(len(rich), len(files), files[rich[0]].path),
        )
    used = settings.model_copy(update={"image_size": side, "channels": channels, "window": window})

    def fill(store: np.ndarray) -> None:
        if broken := decode_into(store, files, used, "Reading images"):
            raise unreadable_error(list(broken.values()))

    key = _key(f"pixels {window} {settings.reader_version}", stamps)
    store = cached_array(key, (len(files), channels, side, side), np.uint8, fill)
    return Dataset(as_examples(store, records), used, tuple(skipped))


def as_examples(store: np.ndarray, records: Sequence[Record], kind: str = "image") -> Examples:
    return Examples.from_names(
        store,
        kind,
        labels=[record.label for record in records],
        domains=[record.domain for record in records],
        paths=[record.file.path for record in records],
        groups=[record.group for record in records],
        splits=[record.split for record in records],
    )


def decode_into(
    store: np.ndarray,
    files: Sequence[File],
    settings: DataSettings,
    title: str = "",
    ranges: np.ndarray | None = None,
) -> dict[int, Skipped]:
    """Write each file's pixels, and a deep one's range, into its row. Returns the unread rows."""
    broken = {}

    def write(row: int) -> None:
        try:
            picture = decode(files[row], as_stored=settings.reader_version == 1)
            store[row] = pixels.to_pixels(picture, store.shape[1:], settings.window)
            if ranges is not None and isinstance(picture, np.ndarray):
                ranges[row] = windows.value_range(picture)
        except Unreadable as error:
            broken[row] = Skipped(files[row].path, str(error))

    _in_threads(write, len(files), title)
    return dict(sorted(broken.items()))


def unreadable_error(broken: list[Skipped], what: str = "image") -> InputError:
    return InputError(
        f"Cannot read {_named(broken, what)}\n"
        "Repair or remove such files, or leave them out with --set skip_unreadable=true."
    )


def warn_of_skipped(broken: list[Skipped], what: str = "image") -> None:
    log.warning("Left out %s", _named(broken, what))


def _named(broken: list[Skipped], what: str) -> str:
    lines = [f"  {path} is {reason}." for path, reason in broken[:_MOST_FILES_NAMED]]
    if len(broken) > len(lines):
        lines.append(f"  and {len(broken) - len(lines):,} more.")
    return f"{len(broken):,} {what}{'s' * (len(broken) > 1)}:\n" + "\n".join(lines)


def is_test(record: Record, settings: DataSettings) -> bool:
    return record.split == "test" or folded(record.domain) in map(folded, settings.test_domains)


def _key(purpose: str, stamps: list[bytes]) -> str:
    return f"{purpose}, {_DECODER}, {hashlib.sha256(b' '.join(stamps)).hexdigest()}"


def _survey(
    files: list[File], stamps: list[bytes], settings: DataSettings, *, thorough: bool
) -> np.ndarray:
    """Each file's header. Pixels are decoded only for their range, or to be `thorough`."""
    as_stored = settings.reader_version == 1

    def fill(headers: np.ndarray) -> None:
        def write(row: int) -> None:
            with suppress(Unreadable), opened(files[row], as_stored=as_stored) as image:
                header = header_of(image)
                picture = picture_of(files[row], image) if header.deep or thorough else None
                values = windows.value_range(np.asarray(picture)) if header.deep else (np.nan,) * 2
                headers[row] = (True, *header, *values)

        _in_threads(write, len(files), "Looking at images")

    # A file's name, or a missing library, can be the reason that it is refused.
    reasons = [file.suffix for file in files] + dicom.installed_libraries()
    named = [*stamps, repr((reasons, as_stored)).encode()]
    return np.array(cached_array(_key(f"headers {thorough}", named), (len(files),), _HEADER, fill))


def _diagnose(files: list[File], settings: DataSettings) -> list[Skipped]:
    broken = decode_into(np.empty((len(files), 1, 1, 1), np.uint8), files, settings)
    fleeting = "unreadable at times: check its disk, and empty the cache"
    return [broken.get(row, Skipped(file.path, fleeting)) for row, file in enumerate(files)]


def _channels(candidates: list[tuple[File, bytes]]) -> int:
    def is_coloured(file: File) -> bool:
        with suppress(Unreadable):  # It is named along with the others when all are decoded.
            return pixels.has_colour(decode(file))
        return False

    def fill(answer: np.ndarray) -> None:
        with _quiet_decoders():
            answer[0] = any(is_coloured(file) for file, _ in candidates)

    key = _key("colour", [stamp for _, stamp in candidates])
    return 3 if cached_array(key, (1,), bool, fill)[0] else 1


def _window(headers: np.ndarray) -> windows.Window | None:
    deep = headers[~np.isnan(headers["low"])]
    if not len(deep):
        return None
    extent = float(deep["low"].min()), float(deep["high"].max())
    window = windows.window_for(*extent)
    harms_others = windows.alters_bytes(window) and not headers["deep"].all()
    return windows.full_scale(*extent) if harms_others else window


def warn_of_poor_window(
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
