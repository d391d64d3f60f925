"""How earlier releases read recordings and sounds."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import pandas as pd

from pyro_dg.datasets.schema import Schema
from pyro_dg.datasets.signals import clocks
from pyro_dg.datasets.signals.timing import Span


class EarlierSignals(Schema):
    """Formats 1 to 3."""

    finds_rescaled_overlaps: bool = False

    def precision_of(self, samples: np.ndarray) -> type[np.floating]:
        return np.float32

    def times_in(self, column: pd.Series) -> np.ndarray | None:
        return clocks.times_in(column, self.date_format)

    def clocks_among(self, frame: pd.DataFrame, free: list[int]) -> list[int]:
        return [c for c in free if clocks.is_time(frame.columns[c], frame.iloc[:, c])]

    def recordings_among(
        self, rows: np.ndarray, times: np.ndarray, digests: Callable[[], np.ndarray]
    ) -> list[np.ndarray]:
        """Each step back began a recording."""
        steps = np.diff(times[rows])
        if (steps < 0).sum() > np.count_nonzero(steps) / 4:
            rows = rows[::-1]
            return [rows[np.argsort(times[rows], kind="stable")]]
        return np.split(rows, np.flatnonzero(steps < 0) + 1)

    def spans_of(self, times: np.ndarray, window_length: int) -> list[Span]:
        """A recording had one rate, and none if its rows shared stamps."""
        steps = np.diff(times)
        if not steps.any():
            return [Span(0, len(times))]
        is_pause = steps > max(5, window_length / 2) * np.median(steps[steps > 0])
        step = float(steps[~is_pause].mean()) if (steps > 0).mean() > 0.95 else None
        ends = [0, *(np.flatnonzero(is_pause) + 1), len(times)]
        return [Span(start, end, step) for start, end in pairwise(ends)]

    def with_own_channels(self, samples: np.ndarray) -> np.ndarray:
        return samples.T.mean(1)[None]

    def frames_at_a_time(self) -> int | None:
        """Blocks round otherwise, and the training data must keep its fingerprint."""
        return 2**20 if self.has_optional_roles else None
