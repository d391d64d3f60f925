"""How images are read."""

from typing import Annotated, Any, ClassVar

from pydantic import Field, field_validator

from pyro_dg.datasets.images.decoding import Decoder
from pyro_dg.datasets.images.pixels import LARGEST_SIDE, SMALLEST_SIDE
from pyro_dg.datasets.layouts import masks
from pyro_dg.datasets.schema import Schema
from pyro_dg.datasets.storage.listing import File, Skipped
from pyro_dg.options import CommaSeparated, DataOptions


class ImageSettings(DataOptions):
    image_size: int | None = Field(None, ge=SMALLEST_SIDE, le=LARGEST_SIDE, frozen=True)
    """Side, in pixels, to which images are resized."""
    channels: int | None = Field(None, frozen=True)
    """1 for grey, 3 for colour. By default, 3 if any training image has colour."""
    window: Annotated[tuple[float, float] | None, CommaSeparated] = None
    """LOW,HIGH: the pixel values that become black and white. By default, found from the data."""

    @field_validator("channels")
    @classmethod
    def _check_channels(cls, channels: int | None) -> int | None:
        if channels not in (None, 1, 3):
            raise ValueError("choose 1 for grey or 3 for colour")
        return channels

    @field_validator("window", mode="before")
    @classmethod
    def _check_window_text(cls, value: Any) -> Any:
        if isinstance(value, int | float | str) and str(value).count(",") != 1:
            raise ValueError("write LOW,HIGH, such as 0,4095. For signals, set window_length")
        return value

    @field_validator("window")
    @classmethod
    def _check_window(cls, window: tuple[float, float] | None) -> tuple[float, float] | None:
        if window and window[0] >= window[1]:
            raise ValueError("write LOW,HIGH with LOW below HIGH")
        return window


class ImageSchema(Schema, ImageSettings):
    decoder: ClassVar[Decoder] = Decoder()

    def without_masks(self, files: list[File], skipped: list[Skipped]) -> list[File]:
        return masks.without_masks(files, skipped)
