"""Cutting a column of times into periods, whose names sort in the order of time."""

import re
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from pyro_dg.datasets.tables.cells import is_missing, number_of, texts
from pyro_dg.datasets.tables.files.table import Table
from pyro_dg.errors import InputError

_ISO = "ISO8601"
_NAMES = {
    "year": "%Y",
    "month": "%Y-%m",
    "week": "%G-W%V",
    "day": "%Y-%m-%d",
    "hour": "%Y-%m-%dT%H",
}
# A shift's day is that of the local clock.
_TIME_ZONE = re.compile(r"(?<=:\d\d)([.,]\d+)? ?(Z|UTC|[-+]\d\d(:?\d\d)?)$")
_WITH_YEAR_OF_TWO_DIGITS = ("%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%y")


def date_format(table: Table, column: int) -> str:
    """The one format that fits all of a column's dates. The settings' own is tried first."""
    given = table.columns.settings.date_format
    formats: list[str] = []
    for chunk in table.chunks():
        dates = [cell for cell in pd.unique(texts(chunk[column])) if not is_missing(cell)]
        if not dates:
            continue
        formats = formats or [*filter(None, [given]), _ISO, *_guesses(first := dates[0])]
        unread = {each: _times(dates, each).isna() for each in formats}
        if not (formats := [each for each in formats if not unread[each].any()]):
            date = dates[min(unread.values(), key=np.sum).argmax()]
            raise InputError(
                f"{table.columns.path}, column {table.columns.names[column]!r}: {date!r} is not "
                "a date like the others. Correct it, or say how dates are written, as in "
                "--set date_format=%d/%m/%Y. For a column of numbers, set period to a width."
            )
    if len(formats) > 1 and formats[0] not in (given, _ISO):
        raise InputError(
            f"{table.columns.path}: {first} could have the day or the month first. Use "
            f"--set 'date_format={formats[0]}' or --set 'date_format={formats[1]}'."
        )
    return formats[0] if formats else given or _ISO


def periods_of_dates(cells: np.ndarray, period: str, written_as: str) -> np.ndarray:
    codes, dates = pd.factorize(cells)
    times = _times(dates, written_as)
    names = times.to_period("Q").strftime("%Y-Q%q") if period == "quarter" else None
    names = times.strftime(_NAMES[period]) if names is None else names
    return np.where(times.isna(), "", names.to_numpy(object))[codes]


def periods_of_numbers(cells: np.ndarray, width: int, mark: str, where: str) -> np.ndarray:
    """Each period is named by its start."""
    codes, values = pd.factorize(cells)
    names = []
    for cell in values:
        number = 0.0 if is_missing(cell) else number_of(cell, mark)
        if number is None or not 0 <= number < np.inf:
            raise InputError(
                f"{where}: {cell!r} is not a time counted from 0. For dates, set period to year, "
                "quarter, month, week, day or hour."
            )
        names.append("" if is_missing(cell) else str(int(number // width * width)))
    return np.array(names, object)[codes]


def _guesses(date: str) -> list[str]:
    date = _TIME_ZONE.sub("", date)
    with warnings.catch_warnings(action="ignore"):  # pandas warns where the order is forced
        guesses = [guess_datetime_format(date, dayfirst=order) for order in (True, False)]
    formats = dict.fromkeys([*filter(None, guesses), *_WITH_YEAR_OF_TWO_DIGITS])
    return [each for each in formats if not each.startswith(("%m.%d", "%Y/%d", "%Y.%d"))]


def _times(dates: Sequence[str] | np.ndarray, written_as: str) -> pd.DatetimeIndex:
    local = [_TIME_ZONE.sub("", date) for date in dates]
    try:
        return pd.to_datetime(local, format=written_as, errors="coerce")
    except (ValueError, re.error) as error:
        raise InputError(
            f"date_format cannot be {written_as!r} ({error}). Write it as in %d/%m/%Y %H:%M."
        ) from error
