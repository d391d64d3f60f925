"""From labelled sound files to examples of one rate and one length."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pyro_dg.console import log, track
from pyro_dg.datasets import tables
from pyro_dg.datasets.dataset import Dataset
from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.images.reading import (
    Record,
    as_examples,
    is_test,
    unreadable_error,
    warn_of_skipped,
)
from pyro_dg.datasets.images.unreadable import Unreadable
from pyro_dg.datasets.settings import DataSettings
from pyro_dg.datasets.signals.lengths import sound_of
from pyro_dg.datasets.signals.settings import LONGEST_WINDOW
from pyro_dg.datasets.signals.windows import Stretch, cut, resampled
from pyro_dg.datasets.storage.listing import READ_ERRORS, File, Skipped
from pyro_dg.datasets.suffixes import SOUND_SUFFIXES
from pyro_dg.datasets.tables.files import Source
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


def lists_sounds(source: Source, settings: DataSettings) -> bool:
    """Whether a table is a manifest of sound files."""
    is_array = isinstance(source, Path) and source.suffix.lower() in ARRAY_SUFFIXES
    if is_array or settings.feature_columns or not tables.is_manifest(source, settings):
        return False
    file = tables.first_file(source, settings)
    return file is not None and file.suffix.lower() in SOUND_SUFFIXES


def read_sounds(records: list[Record], settings: DataSettings, skipped: list[Skipped]) -> Dataset:
    """Rate and length, if not set, follow from the source files."""
    sources = [record for record in records if not is_test(record, settings)] or records
    settings = _with_rate_and_length([record.file for record in sources], settings)
    if settings.window_step:  # Not by its path: a run must find the same groups in moved data.
        records = [
            r._replace(group=r.group or "/".join(filter(None, (r.domain, r.label, r.file.name))))
            for r in records
        ]
    broken: list[Skipped] = []
    examples = _examples(track(records, "Reading sounds"), len(records), settings, broken)
    if not examples or (broken and not settings.skip_unreadable):
        raise unreadable_error(broken, "sound")
    if broken:
        warn_of_skipped(broken, "sound")
    return Dataset(examples, settings, (*skipped, *broken))


def new_sounds(records: list[Record], settings: DataSettings) -> Iterator[Examples]:
    """Chunks of sounds for prediction."""
    size = 1 if settings.window_step else _FILES_IN_A_CHUNK
    if settings.window_step:
        records = [record._replace(group=record.group or record.file.path) for record in records]
    broken: list[Skipped] = []
    for start in range(0, len(records), size):
        examples = _examples(records[start : start + size], size, settings, broken)
        if broken and (not settings.skip_unreadable or len(broken) == len(records)):
            raise unreadable_error(broken, "sound")
        if examples:
            yield examples
    if broken:
        warn_of_skipped(broken, "sound")


def _examples(
    records: Iterable[Record], most: int, settings: DataSettings, broken: list[Skipped]
) -> Examples | None:
    """An example for each file or, with a `window_step`, for each window. None if none is whole."""
    rate, length, step = settings.sample_rate, settings.window_length, settings.window_step
    assert rate
    assert length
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
            padded = sound_of(samples, max(length, samples.shape[1]))
            stretches.append(Stretch(padded, record.file.path, range(frames), *record[1:]))
        else:
            store[len(read)] = sound_of(samples, length)
        read.append(record)
    if not read:
        return None
    return cut(stretches, length, step) if step else as_examples(store[: len(read)], read, "signal")


def _with_rate_and_length(files: Sequence[File], settings: DataSettings) -> DataSettings:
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
    rate = settings.sample_rate or min(_HIGHEST_DEFAULT_RATE, *(h.rate for h in headers))
    seconds = float(np.quantile([h.seconds for h in headers], _SHARE_THAT_FITS, method="higher"))
    usual = rate if settings.window_step else max(2, round(seconds * rate))
    length = settings.window_length or usual
    if length > LONGEST_WINDOW:
        raise InputError(
            f"The sounds last up to {seconds:,.0f} s, but an example has at most "
            f"{LONGEST_WINDOW:,} samples. Cut them into windows, as in "
            f"--set window_length={rate} --set window_step={rate} for one second each."
        )
    long = sum(header.seconds * rate > 2 * length for header in headers)
    if not settings.window_step and long > (1 - _SHARE_THAT_FITS) * len(headers):
        log.warning(
            "%d of the sounds last over %.3g s, but only the loudest %.3g s of each are used. "
            "To use all of them, cut windows with --set window_step=%d.",
            *(long, 2 * length / rate, length / rate, length),
        )
    used = {"kind": "signal", "sample_rate": rate, "window_length": length}
    return settings.model_copy(update=used)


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
