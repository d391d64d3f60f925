"""How images are read."""

from contextlib import suppress
from functools import cache
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, PositiveInt, field_validator

from pyro_dg.datasets.images import dicom, pixels, windows
from pyro_dg.datasets.images.decoding import Decoder
from pyro_dg.datasets.images.pixels import LARGEST_SIDE, SMALLEST_SIDE
from pyro_dg.datasets.layouts import masks
from pyro_dg.datasets.layouts.records import Unreadable
from pyro_dg.datasets.schema import Schema
from pyro_dg.datasets.storage.listing import File, Skipped
from pyro_dg.errors import InputError
from pyro_dg.options import CommaSeparated, DataOptions, Names

_MOST_VALUES_OF_A_MASK = 16


class ImageSettings(DataOptions):
    image_size: int | None = Field(None, ge=SMALLEST_SIDE, le=LARGEST_SIDE, frozen=True)
    """Side, in pixels, to which images are resized."""
    channels: PositiveInt | None = Field(None, frozen=True)
    """1 for grey, 3 for colour, or else so many bands. By default, all that the images hold."""
    bands: Annotated[tuple[PositiveInt, ...], CommaSeparated] = Field((), frozen=True)
    """The bands to read, counted from 1, such as 4,3,2. Each becomes a channel."""
    window: Annotated[tuple[float, float] | None, CommaSeparated] = None
    """LOW,HIGH: the pixel values that become black and white. By default, found from the data."""
    window_per_image: bool | None = Field(None, frozen=True)
    """Scale each deep image by its own range. By default, if one window would flatten them."""
    group_tags: Names = ("PatientID", "StudyInstanceUID", "SeriesInstanceUID")
    """The DICOM tags that show the group, of which the first with a real value counts, or none."""

    @field_validator("group_tags")
    @classmethod
    def _check_tags(cls, tags: tuple[str, ...]) -> tuple[str, ...]:
        if [tag.lower() for tag in tags] == ["none"]:
            return ()
        if unknown := dicom.unknown_tags(set(tags) - set(cls.model_fields["group_tags"].default)):
            raise ValueError(f"{unknown[0]} is not the keyword of a tag, as StudyInstanceUID is")
        return tags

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

    band_windows: tuple[windows.Window, ...] = ()
    """For deep images, where there is no `window`: one for each band, or one for all."""
    usual_faults: tuple[str, ...] = ()
    """What the window does to training images too, so that it is no reason to flag an input."""

    def channels_for(self, bands: tuple[int, ...]) -> int | None:
        if bands and self.channels not in (None, len(bands)):
            raise InputError(
                f"channels={self.channels} does not fit {len(bands)} bands. Leave channels out."
            )
        return len(bands) or self.channels

    def to_pixels(self, picture: pixels.Picture, shape: tuple[int, ...]) -> np.ndarray:
        """The bytes that the model sees."""
        if not self.window and (values := pixels.deep_values(picture)) is not None:
            if self.band_windows:
                picture = pixels.windowed(values, *np.transpose(self.band_windows))
            elif self.window_per_image:
                picture = pixels.windowed(values, *windows.own_windows(values).T)
        return pixels.to_pixels(picture, shape, self.window)

    def steps_in_words(self) -> list[str]:
        """`to_pixels`, for the user of an exported model, which applies an 8-bit window itself."""
        channels, height, width = self.shape
        steps = ["Turn the image upright. For DICOM, apply its rescaling and undo MONOCHROME1."]
        if self.bands:
            steps.append(f"Take the bands {', '.join(map(str, self.bands))}, counted from 1.")
        mapping = "Unless it has 8 bits, map {} to 0 and {} to 255, clip and round."
        if self.window:
            ends = [f"{end:g}" for end in self.window]
            clipping = "Clip its values to {} to {}, and round them."
            steps.append((clipping if windows.alters_bytes(self.window) else mapping).format(*ends))
        elif self.band_windows:
            sides = zip(*self.band_windows, strict=True)
            by_band = (f"({', '.join(map('{:g}'.format, side))})" for side in sides)
            steps.append(f"{mapping.format(*by_band)} The values go by band.")
        elif self.window_per_image:
            steps.append(mapping.format("each band's 0.1% quantile", "its 99.9% quantile"))
        elif "deep" in self.usual_faults:
            top = "the least of 1, 255, 1023, 4095, 16383 and 65535 that holds its values"
            steps.append(mapping.format(0, top))
        if not self.bands and channels in (1, 3):
            steps.append(f"Convert it to 8-bit {'grey' if channels == 1 else 'RGB'}.")
        return [
            *steps,
            f"Stretch it to {width} wide and {height} high, as Pillow's bilinear resize does.",
            "Put the channels first. Do not divide by 255.",
        ]

    def without_masks(self, files: list[File], skipped: list[Skipped]) -> list[File]:
        return masks.without_masks(files, self.masks_among(files), skipped)

    def masks_among(self, files: list[File]) -> set[File]:
        found = masks.find_masks(files)
        others = [file for file in files if file not in found]
        return found | masks.find_further_masks(others, cache(self._is_drawing))

    def _is_drawing(self, file: File) -> bool:
        with suppress(Unreadable):  # It is named along with the others when all are read.
            return len(np.unique(np.asarray(self.decoder.decode(file)))) <= _MOST_VALUES_OF_A_MASK
        return False
