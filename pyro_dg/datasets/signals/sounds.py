"""From labelled sound files to examples of one rate and one length."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from pyro_dg.console import track
from pyro_dg.datasets.dataset import Dataset
from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.images.reading import (
    Record,
    as_examples,
    is_test,
    unreadable_error,
    warn_of_skipped,
)
from pyro_dg.datasets.settings import DataSettings
from pyro_dg.datasets.signals.settings import LONGEST_WINDOW
from pyro_dg.datasets.signals.windows import Stretch, cut
from pyro_dg.datasets.storage.listing import READ_ERRORS, File, Skipped
from pyro_dg.errors import InputError, import_extra

SOUND_SUFFIXES = (".wav", ".flac", ".ogg", ".opus", ".mp3", ".aif", ".aiff")

_HIGHEST_DEFAULT_RATE = 16_000
_SHARE_THAT_FITS = 0.95


class _Unreadable(Exception):
    """The message continues "FILE is"."""


class _Header(NamedTuple):
    rate: int
    seconds: float


def read_sounds(records: list[Record], settings: DataSettings, skipped: list[Skipped]) -> Dataset:
    """Rate and length, if not set, follow from the source files."""
    sources = [record for record in records if not is_test(record, settings)] or records
    settings = _with_rate_and_length([record.file for record in sources], settings)
    examples, broken = decode_all(track(records, "Reading sounds"), len(records), settings)
    refuse_or_skip(broken, len(records), settings)
    assert examples is not None
    return Dataset(examples, settings, (*skipped, *broken))


def decode_all(
    records: Any, count: int, settings: DataSettings
) -> tuple[Examples | None, list[Skipped]]:
    """An example for each file or, with a `window_step`, for each window; and the broken files."""
    rate, length, step = settings.sample_rate, settings.window_length, settings.window_step
    assert rate
    assert length
    store = np.empty((0 if step else count, 1, length), np.float32)
    read: list[Record] = []
    stretches, broken = [], []
    for record in records:
        file, label, domain, group, split = record
        try:
            samples = _decode(file, rate)
        except _Unreadable as error:
            broken.append(Skipped(file.path, str(error)))
            continue
        if step:
            padded = fitted(samples, max(length, samples.shape[1]))
            stretches.append(
                Stretch(padded, file.path, 0, label, domain, group or file.path, split)
            )
        else:
            store[len(read)] = fitted(samples, length)
        read.append(record)
    if not read:
        return None, broken
    return cut(stretches, length, step) if step else as_examples(store[: len(read)], read), broken


def refuse_or_skip(broken: list[Skipped], count: int, settings: DataSettings) -> None:
    if broken and (not settings.skip_unreadable or len(broken) == count):
        raise unreadable_error(broken, "sound")
    if broken:
        warn_of_skipped(broken, "sound")


def fitted(samples: np.ndarray, length: int) -> np.ndarray:
    """A short sound between silences, or the loudest part of a long one."""
    spare = length - samples.shape[1]
    if spare >= 0:
        return np.pad(samples, ((0, 0), (spare // 2, spare - spare // 2)))
    energy = np.square(samples).sum(0).cumsum(dtype=np.float64)
    start = int((energy[length - 1 :] - np.append(0, energy[:-length])).argmax())
    return samples[:, start : start + length]


def _with_rate_and_length(files: Sequence[File], settings: DataSettings) -> DataSettings:
    headers, broken = [], []
    for file in files:
        try:
            with _opened(file) as sound:
                headers.append(_Header(sound.samplerate, sound.frames / sound.samplerate))
        except _Unreadable as error:
            broken.append(Skipped(file.path, str(error)))
    if not headers:
        raise unreadable_error(broken, "sound")
    # Above the lowest rate's limit, a frequency's presence would tell the recorder.
    rate = settings.sample_rate or min(_HIGHEST_DEFAULT_RATE, *(h.rate for h in headers))
    seconds = float(np.quantile([h.seconds for h in headers], _SHARE_THAT_FITS, method="higher"))
    length = settings.window_length or max(2, round(seconds * rate))
    if length > LONGEST_WINDOW:
        raise InputError(
            f"The sounds last up to {seconds:,.0f} s, but an example has at most "
            f"{LONGEST_WINDOW:,} samples. Cut them into windows, as in "
            f"--set window_length={rate} --set window_step={rate} for one second each."
        )
    used = {"kind": "signal", "sample_rate": rate, "window_length": length}
    return settings.model_copy(update=used)


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    soundfile = import_extra("soundfile", "Reading sound")
    try:
        with file.open() as stream, soundfile.SoundFile(stream) as sound:
            if not sound.frames:
                raise _Unreadable("empty")
            yield sound
    except soundfile.LibsndfileError as error:
        raise _Unreadable(f"damaged, or no sound ({error.error_string.rstrip('.')})") from error
    except READ_ERRORS as error:
        raise _Unreadable(f"unreadable ({getattr(error, 'strerror', None) or error})") from error


def _decode(file: File, rate: int) -> np.ndarray:
    """[1, time]: the mean of the channels."""
    with _opened(file) as sound:
        own_rate = sound.samplerate
        samples = sound.read(dtype="float32", always_2d=True).mean(1)
    if not np.isfinite(samples).all():
        raise _Unreadable("damaged (it holds NaN or infinite samples)")
    if own_rate != rate:
        from scipy.signal import resample_poly

        common = math.gcd(rate, own_rate)
        samples = resample_poly(samples, rate // common, own_rate // common)
    return samples[None]
