"""Recognizing and parsing dates: in features, in domains and in a recording's time column."""

import calendar
import re
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from pyro_dg.errors import InputError

ISO = "ISO8601"
_TIME_ZONE = re.compile(r"(?<=:\d\d)([.,]\d+)? ?(Z|UTC|[-+]\d\d(:?\d\d)?)$")
_TWO_DIGIT_YEAR_FORMATS = ("%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%y")

_MONTH_NAME = "|".join(calendar.month_name[1:] + calendar.month_abbr[1:])
# Beside a number, the first letters will do, as in 5 Sept. Alone, they would match Marburg.
_MONTH_PREFIX = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE_OR_TIME = re.compile(
    r"(?i)\d{1,4}([-/.])\d{1,2}\1\d{1,4}|\d{1,2}:\d\d|(19|20)\d\d[-/](\d\d|q\d|w\d\d)$|\d+ days"
    rf"|(\w+,? )?(\d{{1,2}}\.?[- /]{_MONTH_PREFIX}[- /,]|{_MONTH_PREFIX}[- /]\d)"
)
_MONTH_NAME_OR_YEAR_LAST = re.compile(
    rf"(?i)\b({_MONTH_NAME})\b|\b[qw]?\d\d?[-./ ](19|20)\d\d$|\b\d\d?[./]\d\d?[./]\d\d$"
)
_DATE_COLUMN = re.compile(r"(?i)(^|[ _.-])(date|datetime|timestamp)($|[ _.-])")
_MIN_NUMERIC_DATE = 10_000
"""As a spreadsheet's day, a Unix time or YYYYMMDD."""


def holds_dates(
    name: str, values: Sequence[str] | np.ndarray, rows: np.ndarray | slice = slice(None)
) -> bool:
    """Whether most of a column's texts are dates.

    An array of numbers needs a date's name too, and only then are its `rows` read.
    """
    if isinstance(values, np.ndarray):
        return bool(_DATE_COLUMN.search(name) and (values[rows] >= _MIN_NUMERIC_DATE).any())
    return 2 * sum(bool(_DATE_OR_TIME.match(text)) for text in values) > len(values)


def is_unsortable(name: str) -> bool:
    """Whether a name holds a date that does not sort in the order of time, as 3/2024 does not."""
    return bool(_MONTH_NAME_OR_YEAR_LAST.search(name))


def candidate_formats(date: str) -> list[str]:
    """How a date that is not ISO 8601 may be written, with the day first before the month first."""
    date = _TIME_ZONE.sub("", date)
    with warnings.catch_warnings(action="ignore"):  # pandas warns where the order is forced
        guesses = [guess_datetime_format(date, dayfirst=order) for order in (True, False)]
    formats = dict.fromkeys([*filter(None, guesses), *_TWO_DIGIT_YEAR_FORMATS])
    return [each for each in formats if not each.startswith(("%m.%d", "%Y/%d", "%Y.%d"))]


def parse(
    texts: Sequence[str] | np.ndarray, date_format: str | None, *, utc: bool = False
) -> pd.DatetimeIndex:
    """Local times unless `utc`, and NaT where the format does not fit. None lets pandas guess."""
    texts = texts if utc else [_TIME_ZONE.sub("", text) for text in texts]
    try:
        with warnings.catch_warnings(action="ignore"):  # pandas warns where it guesses
            return pd.to_datetime(
                texts, format=date_format, dayfirst=date_format is None, utc=utc, errors="coerce"
            )
    except (ValueError, re.error) as error:
        raise InputError(
            f"date_format cannot be {date_format!r} ({error}). Write it as in %d/%m/%Y %H:%M."
        ) from error
