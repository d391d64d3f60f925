"""Cutting a column of times into periods, whose names sort in the order of time."""

import numpy as np
import pandas as pd

from pyro_dg.datasets.tables import dates
from pyro_dg.datasets.tables.cells import is_missing, number_of, texts
from pyro_dg.datasets.tables.files.table import Table
from pyro_dg.errors import InputError, quoted

_PERIOD_FORMATS = {
    "year": "%Y",
    "month": "%Y-%m",
    "week": "%G-W%V",
    "day": "%Y-%m-%d",
    "hour": "%Y-%m-%dT%H",
}


def date_format(table: Table, column: int) -> str:
    """The one format that fits all of a column's dates. The settings' own is tried first."""
    given = table.columns.schema.date_format
    formats: list[str] = []
    for chunk in table.chunks():
        cells = [cell for cell in pd.unique(texts(chunk[column])) if not is_missing(cell)]
        if not cells:
            continue
        formats = formats or [
            *filter(None, [given]),
            dates.ISO,
            *dates.candidate_formats(first := cells[0]),
        ]
        unparsed = {each: dates.parse(cells, each).isna() for each in formats}
        if not (formats := [each for each in formats if not unparsed[each].any()]):
            date = cells[min(unparsed.values(), key=np.sum).argmax()]
            raise InputError(
                f"{table.columns.path}, column {table.columns.names[column]!r}: {date!r} is not "
                "a date like the others. Correct it, or say how dates are written, as in "
                "--set date_format=%d/%m/%Y. For a column of numbers, set period to a width."
            )
    if len(formats) > 1 and formats[0] not in (given, dates.ISO):
        raise InputError(
            f"{table.columns.path}: {first} could have the day or the month first. Use "
            f"--set date_format={quoted(formats[0])} or --set date_format={quoted(formats[1])}."
        )
    return formats[0] if formats else given or dates.ISO


def periods_of_dates(cells: np.ndarray, period: str, written_as: str) -> np.ndarray:
    codes, distinct = pd.factorize(cells)
    times = dates.parse(distinct, written_as)  # a shift's day is that of the local clock
    names = times.to_period("Q").strftime("%Y-Q%q") if period == "quarter" else None
    names = times.strftime(_PERIOD_FORMATS[period]) if names is None else names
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
