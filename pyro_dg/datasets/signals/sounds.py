"""From labelled sound files to examples of one rate and one length."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pyro_dg.console import log, track
from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.layouts.manifest import first_file, is_manifest
from pyro_dg.datasets.layouts.records import (
    Record,
    Unreadable,
    as_examples,
    source_rows,
    unreadable_error,
    warn_of_skipped,
)
from pyro_dg.datasets.reader import Collected
from pyro_dg.datasets.signals.lengths import padded_or_loudest
from pyro_dg.datasets.signals.schema import LONGEST_WINDOW, SignalSchema
from pyro_dg.datasets.signals.windows import Stretch, cut, resampled
from pyro_dg.datasets.splitting.settings import SplitSettings
from pyro_dg.datasets.storage.listing import READ_ERRORS, File, Skipped
from pyro_dg.datasets.storage.suffixes import SOUND_SUFFIXES
from pyro_dg.datasets.tables.files import TableSource
from pyro_dg.datasets.tables.formats import ARRAY_SUFFIXES
from pyro_dg.errors import InputError, import_extra

_HIGHEST_DEFAULT_RATE = 16_000
_SHARE_THAT_FITS = 0.95
_FILES_IN_A_CHUNK = 64
_LEAST_SHARE_PRESENT = 0.9
# libsndfile reads what there is of a WAV or AIFF file that was cut short, and only logs the lack.
_SHORTFALL = re.compile(r"(?:data|SSND) : (\d+) \(should be (\d+)\)")
_SIZE_UNKNOWN = 2**31 - 2**13
"""A program that writes to a pipe declares more bytes than this."""


class _Header(NamedTuple):
    rate: int
    seconds: float


def keep_sounds(files: list[File], skipped: list[Skipped]) -> list[File]:
    skipped += [Skipped(f.path, "not a sound") for f in files if f.suffix not in SOUND_SUFFIXES]
    return [file for file in files if file.suffix in SOUND_SUFFIXES]


def lists_sounds(source: TableSource, schema: SignalSchema) -> bool:
    """Whether a table is a manifest of sound files."""
    is_array = isinstance(source, Path) and source.suffix.lower() in ARRAY_SUFFIXES
    if is_array or schema.feature_columns or not is_manifest(source, schema):
        return False
    file = first_file(source, schema)
    return file is not None and file.suffix.lower() in SOUND_SUFFIXES


class Sounds(Collected):
    """Its items are records."""


def as_sounds(collected: Collected, schema: SignalSchema) -> Sounds:
    """A file that is cut into windows is a group, unless it has one."""
    records = collected.items
    if schema.window_step:  # Not by its path: a run must find the same groups in moved data.
        records = [
            r._replace(group=r.group or "/".join(filter(None, (r.domain, r.label, r.file.name))))
            for r in records
        ]
    return Sounds(**vars(collected) | {"items": records})


def decode_all(sounds: Sounds, schema: SignalSchema) -> Examples:
    records = sounds.items
    broken: list[Skipped] = []
    examples = _examples(track(records, "Reading sounds"), len(records), schema, broken)
    if not examples or (broken and not schema.skip_unreadable):
        raise unreadable_error(broken, "sound")
    if broken:
        warn_of_skipped(broken, "sound")
    sounds.skipped.extend(broken)
    return examples


def decode_in_chunks(records: list[Record], schema: SignalSchema) -> Iterator[Examples]:
    size = 1 if schema.window_step else _FILES_IN_A_CHUNK
    if schema.window_step:
        records = [record._replace(group=record.group or record.file.path) for record in records]
    broken: list[Skipped] = []
    for start in range(0, len(records), size):
        examples = _examples(records[start : start + size], size, schema, broken)
        if broken and (not schema.skip_unreadable or len(broken) == len(records)):
            raise unreadable_error(broken, "sound")
        if examples:
            yield examples
    if broken:
        warn_of_skipped(broken, "sound")


def _examples(
    records: Iterable[Record], most: int, schema: SignalSchema, broken: list[Skipped]
) -> Examples | None:
    """An example for each file or, with a `window_step`, for each window. None if none is whole."""
    rate, length, step = schema.sample_rate, schema.shape[1], schema.window_step
    if not rate:
        raise InputError(
            "The inputs are sounds, but this run knows no sampling rate to read them at. "
            "Give that of its training data with --set sample_rate=RATE."
        )
    store = np.empty((0 if step else most, 1, length), np.float32)
    read: list[Record] = []
    stretches = []
    for record in records:
        try:
            samples, frames = _decode(record.file, rate)
        except Unreadable as error:
            broken.append(Skipped(record.file.path, str(error)))
            continue
        if step:
            padded = padded_or_loudest(samples, max(length, samples.shape[1]))
            stretches.append(Stretch(padded, record.file.path, range(frames), *record[1:]))
        else:
            store[len(read)] = padded_or_loudest(samples, length)
        read.append(record)
    if not read:
        return None
    return cut(stretches, length, step) if step else as_examples(store[: len(read)], read, "signal")


def fit_sounds(sounds: Sounds, schema: SignalSchema, split: SplitSettings) -> SignalSchema:
    """Rate and length, if not set, follow from the source files."""
    files = [sounds.items[row].file for row in source_rows(sounds.items, split)]
    headers, broken = [], []
    for file in files:
        try:
            with _opened(file) as sound:
                headers.append(_Header(sound.samplerate, sound.frames / sound.samplerate))
        except Unreadable as error:
            broken.append(Skipped(file.path, str(error)))
    if not headers:
        raise unreadable_error(broken, "sound")
    # Above the lowest rate's limit, a frequency's presence would tell the recorder.
    rate = schema.sample_rate or min(_HIGHEST_DEFAULT_RATE, *(h.rate for h in headers))
    seconds = float(np.quantile([h.seconds for h in headers], _SHARE_THAT_FITS, method="higher"))
    usual = rate if schema.window_step else max(2, round(seconds * rate))
    length = schema.window_length or usual
    if length > LONGEST_WINDOW:
        raise InputError(
            f"The sounds last up to {seconds:,.0f} s, but an example has at most "
            f"{LONGEST_WINDOW:,} samples. Cut them into windows, as in "
            f"--set window_length={rate} --set window_step={rate} for one second each."
        )
    long = sum(header.seconds * rate > 2 * length for header in headers)
    if not schema.window_step and long > (1 - _SHARE_THAT_FITS) * len(headers):
        log.warning(
            "%d of the sounds last over %.3g s, but only the loudest %.3g s of each are used. "
            "To use all of them, cut windows with --set window_step=%d.",
            *(long, 2 * length / rate, length / rate, length),
        )
    return schema.updated(sample_rate=rate, window_length=length, shape=(1, length))


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    soundfile = import_extra("soundfile", "Reading sound")
    try:
        with file.open() as stream, soundfile.SoundFile(stream) as sound:
            if not sound.frames:
                raise Unreadable("empty")
            for declared, present in _SHORTFALL.findall(sound.extra_info):
                if int(present) / _LEAST_SHARE_PRESENT < int(declared) < _SIZE_UNKNOWN:
                    raise Unreadable(f"cut short, with {present} of its {declared} bytes of sound")
            yield sound
    except soundfile.LibsndfileError as error:
        raise Unreadable(f"damaged, or no sound ({error.error_string.rstrip('.')})") from error
    except READ_ERRORS as error:
        raise Unreadable(f"unreadable ({getattr(error, 'strerror', None) or error})") from error


def _decode(file: File, rate: int) -> tuple[np.ndarray, int]:
    """The mean of the channels as [1, time], and how many samples the file has."""
    with _opened(file) as sound:
        ratio = Fraction(rate, sound.samplerate)
        samples = sound.read(dtype="float32", always_2d=True).mean(1)[None]
        if samples.shape[1] < sound.frames * _LEAST_SHARE_PRESENT:
            raise Unreadable("cut short")
    if not np.isfinite(samples).all():
        raise Unreadable("damaged (it holds NaN or infinite samples)")
    return samples if ratio == 1 else resampled(samples, ratio), samples.shape[1]
