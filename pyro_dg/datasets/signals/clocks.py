"""A table's time column: the order of its rows, its pauses, and its sampling rate."""

import re

import numpy as np
import pandas as pd

from pyro_dg.datasets.tables import counters, dates
from pyro_dg.datasets.tables.columns import loose

_TIME_NAME = re.compile(
    r"(date|unix|epoch|elapsed)?time(stamp|step)?(s|ms|us|μs|ns|sec|seconds|utc)?"
)
# These may also name a channel: T is as often a temperature.
_AMBIGUOUS_TIME_NAME = re.compile(
    r"(t|ts|date|step|tick|frame|sample|elapsed|epoch|clock|uptime|millis|zeit|temps|tiempo)?"
    r"(s|ms|us|μs|ns|sec|seconds)?"
)
_NEARLY_ALL = 0.95
_MIN_COUNTER_ROWS = 51
_MIN_PAUSE_STEPS = 5


def is_time(name: str, values: pd.Series) -> bool:
    if _TIME_NAME.fullmatch(loose(name)):
        return True
    if (
        not (name and _AMBIGUOUS_TIME_NAME.fullmatch(loose(name)))
        or (times := times_in(values)) is None
    ):
        return False
    return bool(counters.is_monotonic(times))


def is_counter(values: np.ndarray) -> bool:
    """Whether a column is a sample clock under another name, and so no channel."""
    return bool(counters.is_counter(values, min_rows=_MIN_COUNTER_ROWS, exact=False))


def times_in(values: pd.Series, date_format: str | None = None) -> np.ndarray | None:
    """Numbers as they are, and dates in seconds. A few gaps are filled; with more, it is None."""
    if values.dtype.kind != "f":
        parsed = (
            pd.Series(dates.parse(values.to_numpy(), each, utc=True))
            for each in (date_format or dates.ISO, None)
            if each or values.str.contains(":").any()
        )
        times = next((each for each in parsed if each.notna().mean() > _NEARLY_ALL), None)
        if times is None:
            return None
        values = (times - times.min()).dt.total_seconds()
    if values.notna().mean() <= _NEARLY_ALL:
        return None
    return values.interpolate(limit_direction="both").to_numpy()


def in_time(rows: np.ndarray, times: np.ndarray) -> list[np.ndarray]:
    """The rows of each recording. A clock that starts again begins a new one."""
    steps = np.diff(times[rows])
    if (steps < 0).sum() > np.count_nonzero(steps) / 4:  # newest first, or in no order
        rows = rows[::-1]
        return [rows[np.argsort(times[rows], kind="stable")]]
    return np.split(rows, np.flatnonzero(steps < 0) + 1)


def pauses_and_step(times: np.ndarray, window_length: int) -> tuple[np.ndarray, float | None]:
    """A mask of the steps that skip over half a window, and the mean of the others.

    A clock that is too coarse to tell the rows apart says nothing of their rate.
    """
    steps = np.diff(times)
    if not steps.any():
        return np.zeros(len(steps), bool), None
    is_pause = steps > max(_MIN_PAUSE_STEPS, window_length / 2) * np.median(steps[steps > 0])
    return is_pause, float(steps[~is_pause].mean()) if (steps > 0).mean() > _NEARLY_ALL else None
