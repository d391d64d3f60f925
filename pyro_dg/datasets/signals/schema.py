"""How signals are read."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from pyro_dg.datasets.schema import Schema
from pyro_dg.datasets.signals import clocks, mixing, timing
from pyro_dg.datasets.signals.offsets import offsets_of
from pyro_dg.options import DataOptions

LONGEST_WINDOW = 2**20
HIGHEST_RATE = 768_000
_FRAMES_AT_A_TIME = 2**20


class SignalSettings(DataOptions):
    window_length: int | None = Field(None, ge=2, le=LONGEST_WINDOW, frozen=True)
    """Time steps in one example: rows of a recording, or samples of a sound."""
    window_step: int | None = Field(None, ge=1)
    """Time steps between windows. By default half a window, and a sound file is one example."""
    recording_column: str | None = None
    """The column that tells the recordings in one table apart. By default, found by its name."""
    time_step: float | None = Field(None, gt=0)
    """Time between rows, as the time column counts it, to which recordings are resampled."""
    sample_rate: int | None = Field(None, ge=1, le=HIGHEST_RATE)
    """Samples a second to which sounds are resampled. By default 16,000, or what they need."""
    clip_seconds: float | None = Field(None, gt=0)
    """A sound of twice this length is divided, and each part is an example. By default, fitted."""
    channels_last: bool | None = None
    """Whether arrays of signals are [N, time, channels]. By default, their values tell."""


class SignalSchema(Schema, SignalSettings):
    finds_rescaled_overlaps: bool = True
    """Whether ready-cut windows that overlap share a group though each was scaled by itself."""
    offsets: tuple[float, ...] = ()
    """Taken from each channel before it becomes float32. Empty unless one lies far from 0."""
    lengths_vary: bool = False
    """Whether the training arrays differed in length, so that new ones may have any."""
    highest_frequency: float | None = None
    """In hertz, up to where the classes have content. None unless the sources are sound files."""
    least_power: float = 0.0
    """Of the source sounds. The parts of a long sound that lie far below it are silence."""
    sound_channels: int = 1
    """How many channels of a sound file are kept apart."""
    needs_channels: bool = False
    """Whether the classes differ between the channels of a sound, and not in their mix."""
    has_differences: bool = False
    """Whether they differ in the phase between the channels, which further channels then show."""

    def as_settings(self) -> dict[str, Any]:
        """With the kind, which a table or an array does not show."""
        return dict(self)

    @property
    def is_of_sound_files(self) -> bool:
        return self.highest_frequency is not None

    @property
    def takes_any_length(self) -> bool:
        return bool(self.window_step or self.sample_rate or self.lengths_vary)

    def precision_of(self, samples: np.ndarray) -> type[np.floating]:
        """In which a recording, [channels, time], is kept until the offsets are known."""
        return np.float64 if offsets_of(samples) else np.float32

    def times_in(self, column: pd.Series) -> np.ndarray | None:
        return clocks.stamps_in(column, self.date_format)

    def clocks_among(self, frame: pd.DataFrame, free: list[int]) -> list[int]:
        return clocks.time_columns(frame, free)

    def recordings_among(
        self, rows: np.ndarray, times: np.ndarray, digests: Callable[[], np.ndarray]
    ) -> list[np.ndarray]:
        return timing.recordings(rows, times, digests)

    def spans_of(self, times: np.ndarray, window_length: int) -> list[timing.Span]:
        return timing.spans(times, window_length)

    def with_own_channels(self, samples: np.ndarray) -> np.ndarray:
        """A sound, [channels, time], with the channels of this run."""
        samples = mixing.with_channels(samples, self.sound_channels)
        return mixing.with_differences(samples) if self.has_differences else samples

    def frames_at_a_time(self) -> int | None:
        """How much of a sound file is decoded at once. None for all of it."""
        return _FRAMES_AT_A_TIME

    def clips_in(self, steps: int) -> int:
        """How many examples a sound of this many samples gives."""
        if not (self.clip_seconds and self.sample_rate):
            return 1
        return max(1, steps // max(2, round(self.clip_seconds * self.sample_rate)))
