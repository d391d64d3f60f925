"""The parts of a signal: spans of time in each channel."""

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from pyro_dg.datasets.signals.schema import SignalSchema
from pyro_dg.kinds.parts.base import (
    BatchOf,
    Masked,
    Parts,
    edges,
    masking_scaled,
    stretch_names,
    stretch_of,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colorizer import Colorizer

_SPANS = 16
_MOST_LANES = 16
"""Of more channels, a picture shows those that matter most."""
_POINTS = 400


class Spans(Parts):
    noun = "channel and time"
    baseline = "a flat signal"
    rows_are_groups = True

    def __init__(self, schema: SignalSchema):
        channels, self.steps = schema.shape
        self.rate, spans = schema.sample_rate, min(_SPANS, self.steps)
        self.edges = edges(self.steps, spans) / (self.rate or 1)
        seconds = [f"{start:.3g}-{end:.3g} s" for start, end in pairwise(self.edges)]
        numbered = [f"channel {place + 1}" for place in range(channels)]
        self.axes = {
            "channel": list(schema.feature_columns) or numbered,
            "time": seconds if self.rate else stretch_names("steps", self.steps, spans),
        }

    def masking(self, stored: Tensor, batch_of: BatchOf) -> Masked:
        """A channel falls to its training mean, and a spectrogram to its own median level."""
        batch, (channels, spans) = batch_of(stored), self.shape
        x = batch.x[0]
        _, rows, frames = x.shape
        is_spectrogram = x.shape != stored.shape
        level = x.flatten(1).median(1).values if is_spectrogram else x.new_zeros(len(x))
        # Frames overlap by half, so that the first has its middle after one hop.
        span_of = stretch_of(frames + is_spectrogram, spans)[-frames:]
        part_of = stretch_of(rows, channels)[:, None] * spans + span_of
        return masking_scaled(batch, level[:, None, None], part_of)

    def draw(
        self, axes: "Axes", amounts: np.ndarray, colours: "Colorizer", stored: np.ndarray | None
    ) -> None:
        from pyro_dg.plotting import label

        shown = np.sort(np.argsort(-np.abs(amounts).sum(1), kind="stable")[:_MOST_LANES])
        lanes = np.arange(len(shown))
        axes.pcolormesh(
            self.edges, np.r_[lanes, len(shown)] - 0.5, amounts[shown], colorizer=colours
        )
        if stored is not None:
            for lane, samples in enumerate(stored[shown]):
                times, heights = _trace(samples)
                axes.plot(times / (self.rate or 1), lane - 0.85 * heights, "k", linewidth=0.5)
        axes.set_yticks(lanes, [label(self.axes["channel"][place]) for place in shown])
        axes.set(xlabel="seconds" if self.rate else "time step", ylim=(len(shown) - 0.5, -0.5))


def _trace(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Times, and heights within ±0.5, of a line through the extremes of each short stretch."""
    starts = edges(len(samples), min(len(samples), _POINTS))[:-1]
    low, high = np.minimum.reduceat(samples, starts), np.maximum.reduceat(samples, starts)
    heights = np.c_[low, high].ravel() - (low.min() + high.max()) / 2
    return starts.repeat(2) + 0.5, heights / (np.ptp(heights) or 1)
