"""Cells that stand for numbers without being one: durations, and lists such as an embedding."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import timedelta

import numpy as np
import pandas as pd

from pyro_dg.datasets.tables.cells import is_missing_number

_DURATION = re.compile(r"-?\d+ days?,?( \+?\d+:\d\d:\d\d(\.\d+)?)?|PT?(?=\d)[\d.DTHMS]+[DHMS]")
"""As pandas and Python write them, or ISO 8601. 01:30:00 may as well be a time of day."""
_ITEM_NAME = re.compile(r"(.+)\[(\d+)\]")


def are_durations(values: Sequence[object]) -> bool:
    return bool(values) and all(
        isinstance(value, timedelta | np.timedelta64)
        or (isinstance(value, str) and _DURATION.fullmatch(value))
        for value in values
    )


def as_seconds(column: pd.Series) -> pd.Series:
    """A cell that is no duration stays as it is, to be named as no number."""
    if column.dtype.kind in "iuf":
        return column
    seconds = pd.to_timedelta(column, errors="coerce").dt.total_seconds()
    is_left = seconds.isna() & column.notna()
    return seconds.astype(object).mask(is_left, column) if is_left.any() else seconds


def list_length(values: Sequence[object]) -> int | None:
    """That of all the values, if they are lists of numbers of one length."""
    if not values or numbers_of(values[0]) is None:
        return None
    lengths = {None if (row := numbers_of(value)) is None else len(row) for value in values}
    return (lengths.pop() or None) if len(lengths) == 1 else None


def numbers_of(value: object) -> np.ndarray | None:
    """None unless it is a list of numbers, or one that was saved as text."""
    if isinstance(value, str) and value.startswith("[") and value.endswith("]"):
        value = value[1:-1].replace(",", " ").split()
    elif not isinstance(value, list | tuple | np.ndarray) or any(
        isinstance(v, str) for v in value[:1]
    ):
        return None
    with suppress(TypeError, ValueError):
        if (numbers := np.asarray(value, float)).ndim == 1:
            return numbers
    return None


def filled(column: pd.Series) -> pd.Series:
    """Without the cells that are empty or say NA."""
    column = column.dropna()
    return column[[not (isinstance(value, str) and is_missing_number(value)) for value in column]]


def item_names(name: str, length: int) -> list[str]:
    return [f"{name}[{place}]" for place in range(length)]


def list_lengths(names: Iterable[str]) -> dict[str, int]:
    """The lists that these names are the items of."""
    lengths: dict[str, int] = {}
    for item in filter(None, map(_ITEM_NAME.fullmatch, names)):
        lengths[item[1]] = max(lengths.get(item[1], 0), int(item[2]) + 1)
    return lengths
