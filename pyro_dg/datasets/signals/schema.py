"""How signals are read."""

from typing import Any

from pydantic import Field

from pyro_dg.datasets.schema import Schema
from pyro_dg.options import DataOptions

LONGEST_WINDOW = 2**20
HIGHEST_RATE = 768_000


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
    """Samples a second to which sounds are resampled. By default the lowest, up to 16,000."""


class SignalSchema(Schema, SignalSettings):
    def as_settings(self) -> dict[str, Any]:
        """With the kind, which a table or an array does not show."""
        return dict(self)
