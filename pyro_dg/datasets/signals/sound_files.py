"""Decoding a sound file at a run's rate and with its channels."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from pyro_dg.datasets.layouts.records import Unreadable
from pyro_dg.datasets.signals import spectra
from pyro_dg.datasets.signals.resampling import resampled_in_blocks
from pyro_dg.datasets.signals.schema import SignalSchema
from pyro_dg.datasets.storage.listing import READ_ERRORS, File
from pyro_dg.errors import import_extra

OUTSIDE_BAND, OTHER_CHANNELS = "outside band", "other channels"

_LEAST_SHARE_PRESENT = 0.9
# libsndfile reads what there is of a WAV or AIFF file that was cut short, and only logs the lack.
_SHORTFALL = re.compile(r"(?:data|SSND) : (\d+) \(should be (\d+)\)")
_SIZE_UNKNOWN = 2**31 - 2**13
"""A program that writes to a pipe declares more bytes than this."""
_EXCERPT_FRAMES = 2**21


class Header(NamedTuple):
    rate: int
    frames: int
    channels: int

    @property
    def seconds(self) -> float:
        return self.frames / self.rate


class Sound(NamedTuple):
    samples: np.ndarray
    """[channels, time]"""
    frames: int
    """How many samples the file has, at its own rate."""
    flag: str = ""


def header_of(file: File) -> Header:
    with _opened(file) as sound:
        return Header(sound.samplerate, sound.frames, sound.channels)


def excerpt_of(file: File) -> np.ndarray:
    """The start of a file as it was recorded, [channels, time]."""
    with _opened(file) as sound:
        return next(_blocks(sound, _EXCERPT_FRAMES))


def decode(file: File, rate: int, schema: SignalSchema) -> Sound:
    lengths, are_above = [], []

    def as_heard(sound: Any) -> Iterator[np.ndarray]:
        for block in _blocks(sound, schema.frames_at_a_time() or sound.frames):
            lengths.append(block.shape[1])
            are_above.append(spectra.lies_mostly_above(rate / 2, block, sound.samplerate))
            yield schema.with_own_channels(block)

    with _opened(file) as sound:
        samples = resampled_in_blocks(as_heard(sound), Fraction(rate, sound.samplerate))
        if sum(lengths) < sound.frames * _LEAST_SHARE_PRESENT:
            raise Unreadable("cut short")
        lacks_band = sound.samplerate < min(rate, 2 * (schema.highest_frequency or 0))
        lacks_channels = schema.needs_channels and sound.channels != schema.sound_channels
    if lacks_band or np.average(are_above, weights=lengths) > 0.5:
        return Sound(samples, sum(lengths), OUTSIDE_BAND)
    return Sound(samples, sum(lengths), OTHER_CHANNELS if lacks_channels else "")


def _blocks(sound: Any, size: int) -> Iterator[np.ndarray]:
    """Each is [channels, time]. Given a size, soundfile reads GSM and G.721, which cannot seek."""
    left = sound.frames
    while left and len(block := sound.read(min(size, left), dtype="float32", always_2d=True)):
        if not np.isfinite(block).all():
            raise Unreadable("damaged (it holds NaN or infinite samples)")
        left -= len(block)
        yield block.T
    if left == sound.frames:
        raise Unreadable("cut short")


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
    except (ValueError, soundfile.SoundFileError, *READ_ERRORS) as error:
        raise Unreadable(f"unreadable ({getattr(error, 'strerror', None) or error})") from error
