"""Finding and reading a table's time column."""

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
_UTC_OFFSET = re.compile(r":\d\d.*[-+]\d\d")
_NEARLY_ALL = 0.95
_MIN_COUNTER_ROWS = 51
_SHORTEST_PERIOD, _MOST_STEPS = 8, 0.7
_FEWEST_STAMPS = 4
_MIN_TICKS = 20
_UNIX_TIME = 9e8


def time_columns(frame: pd.DataFrame, free: list[int]) -> list[int]:
    """By their names, or else by their values. Beside another clock, T is a temperature."""
    named = [c for c in free if is_time(frame.columns[c], frame.iloc[:, c])]
    return (
        [c for c in named if frame.columns[c].strip() != "T"]
        or [c for c in free if is_unnamed_time(frame.iloc[:, c], is_first=c == 0)]
        or named
    )


def is_time(name: str, values: pd.Series) -> bool:
    if _TIME_NAME.fullmatch(loose(name)):
        return True
    if (
        not (name and _AMBIGUOUS_TIME_NAME.fullmatch(loose(name)))
        or (times := times_in(values)) is None
    ):
        return False
    return bool(counters.is_monotonic(times))


def is_unnamed_time(values: pd.Series, *, is_first: bool) -> bool:
    """Whether a column is the clock by its values: a Unix time, or a first that ticks steadily."""
    if values.dtype.kind != "f":
        is_dated = dates.holds_dates("", values.iloc[:_MIN_COUNTER_ROWS].tolist())
        times = stamps_in(values) if is_dated else None
        return times is not None and bool(counters.is_monotonic(times, min_steps=_MIN_TICKS))
    if (times := times_in(values)) is None or not (is_first or times.min() > _UNIX_TIME):
        return False
    steps = np.diff(times)
    if (steps > 0).sum() < max(_MIN_TICKS, 4 * (steps < 0).sum()):
        return False
    if times.min() > _UNIX_TIME and counters.is_monotonic(times):
        return True
    stamps = np.unique(times)
    # A row number rises by 1 at any rate.
    return is_counter(stamps) and np.median(np.diff(stamps)) != 1


def is_counter(values: np.ndarray) -> bool:
    """Whether a column is a sample clock under another name, and so no channel."""
    if counters.is_counter(values, min_rows=_MIN_COUNTER_ROWS, exact=False):
        return True
    # An index that wraps soon, or whose rows were partly lost.
    if len(values) < _MIN_COUNTER_ROWS or not (period := np.ptp(values) + 1) >= _SHORTEST_PERIOD:
        return False
    steps = np.diff(values) % period
    return bool((steps == 1).mean() > _MOST_STEPS and (steps > 0).mean() > _NEARLY_ALL)


def stamps_in(values: pd.Series, date_format: str | None = None) -> np.ndarray | None:
    """As `times_in`, also where few rows have a stamp, or the month may come before the day."""
    values = _with_all_rows_stamped(values)
    first = "" if values.dtype.kind == "f" else next(filter(None, values), "")
    if date_format or not first or dates.parse([first], dates.ISO, utc=True).notna().all():
        return times_in(values, date_format)
    readings = (dates.parse(values.to_numpy(), each) for each in dates.candidate_formats(first))
    fitting = [pd.Series(times) for times in readings if times.notna().mean() > _NEARLY_ALL]
    if not fitting or _UTC_OFFSET.search(first):  # without it, summer time would be a jump
        return times_in(values)
    # In the wrong order, each midnight would be a step of a month.
    times = min(fitting, key=lambda each: (each.isna().sum(), each.max() - each.min()))
    return times_in((times - times.min()).dt.total_seconds())


def _with_all_rows_stamped(values: pd.Series) -> pd.Series:
    """Some loggers stamp only the first row of each packet."""
    is_stamped = (values.notna() & values.ne("")).to_numpy()
    if is_stamped.mean() > _NEARLY_ALL or is_stamped.sum() < _FEWEST_STAMPS:
        return values
    sizes = np.diff(np.flatnonzero(is_stamped), append=len(values))
    return (
        values.where(is_stamped).ffill().bfill() if sizes.max() <= 2 * np.median(sizes) else values
    )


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
