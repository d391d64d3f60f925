"""A table's numbers: which columns hold them, their decimal mark, and their values."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import chain
from numbers import Real

import numpy as np
import pandas as pd

from pyro_dg.datasets.tables import cells
from pyro_dg.datasets.tables.files.table import Table
from pyro_dg.errors import InputError

MARKS = {"point": ".", "comma": ","}
_NO_MARK = "\1"
"""Given this as the decimal mark, pandas leaves as text every column that has a real one."""
_EITHER_MARK = re.compile(r"[-+\u2212(]?[1-9]\d{0,2}[.,]\d{3}[-)]?")
_CELLS_JUDGED = 100
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
_TRUTHS = {"true": 1.0, "false": 0.0}


def number_columns(table: Table, candidates: Collection[int]) -> list[int]:
    """Those whose first values are mostly numbers, however far down these begin."""
    samples = {column: table.samples[column] for column in candidates}
    late = {c for c, sample in samples.items() if all(map(cells.is_missing_number, sample))}
    for chunk in table.chunks(set(range(len(table.samples))) - late) if late else ():
        for column in list(late):
            values = map(cells.text_of, cells.distinct(chunk[column])[1])
            if filled := [value for value in values if not cells.is_missing_number(value)]:
                samples[column] = filled[:_CELLS_JUDGED]
                late.remove(column)
        if not late:
            break
    numbers = [column for column, sample in samples.items() if cells.are_numbers(sample)]
    unused = _unused(table, numbers)
    return [column for column in numbers if column not in unused]


def _unused(table: Table, columns: Sequence[int]) -> set[int]:
    """Those that share their name and hold one value throughout, as a logger's spare ones do."""
    names, counts = table.columns.names, Counter(table.columns.names)
    seen = {c: set(table.samples[c]) for c in columns if names[c] and counts[names[c]] > 1}
    seen = {column: values for column, values in seen.items() if len(values) <= 1}
    for chunk in table.chunks(set(range(len(names))) - set(seen)) if seen else ():
        for column, values in seen.items():
            values.update(filter(None, map(cells.text_of, cells.distinct(chunk[column])[1][:3])))
    return {column for column, values in seen.items() if len(values) <= 1}


def decimal_mark(table: Table, columns: Sequence[int]) -> str | None:
    """That of the first number that can be read in one way only, or else the settings'.

    None if no number is written with a mark, so that it makes no difference.
    """
    given = MARKS.get(table.columns.schema.decimal_mark)
    doubt, has_marks = "", False
    for chunk in chain([table.head], table.chunks(columns, _NO_MARK, keep_total=True)):
        if not (with_text := _written_columns(chunk, columns)):
            continue
        written = chunk[with_text]
        for row, values in zip(written.index, written.to_numpy(object), strict=True):
            for cell in values:
                if not isinstance(cell, str) or not ("." in cell or "," in cell):
                    continue
                if _EITHER_MARK.fullmatch(cell := cells.clean(cell)):
                    has_marks = True
                    if not doubt and ("," in cell or not table.usual_decimal_mark):
                        doubt = f"{table.place(row)}: {cell} could be a fraction or thousands."
                    continue
                for mark in ".,":
                    if cells.number_of(cell, mark) is not None:
                        return mark
    if doubt and not given:
        raise InputError(f"{doubt} Use --set decimal_mark=comma or --set decimal_mark=point.")
    return (given or ".") if has_marks else None


def numbers_in(
    table: Table,
    chunk: pd.DataFrame,
    columns: Sequence[int],
    mark: str,
    largest: float = _LARGEST_FLOAT32,
) -> np.ndarray:
    """[rows, columns], with NaN for missing values. A bad one is named by its row and column."""
    chosen = chunk[list(columns)]
    if written := _written_columns(chunk, columns):
        parsed = pd.DataFrame({c: _parsed(table, chunk[c], mark) for c in written}, chunk.index)
        chosen = pd.concat([chosen.drop(columns=written), parsed], axis=1)[list(columns)]
    values = chosen.to_numpy(float, na_value=np.nan)
    if (is_infinite := np.abs(values) > largest).any():
        row, place = np.argwhere(is_infinite)[0]
        fault = f"{chosen.iloc[row, place]:g} is infinite or too large"
        raise _bad_cell(table, chunk.index[row], columns[place], fault)
    return values


def with_points(column: pd.Series, mark: str) -> np.ndarray:
    """A column as text, with each number as Python writes it. Any other cell stays as it is."""
    codes, values = cells.distinct(column)
    spelt = list(map(cells.text_of, values))
    for place, value in enumerate(values):
        if isinstance(value, str) and (number := cells.number_of(spelt[place], mark)) is not None:
            spelt[place] = cells.text_of(number)
    return np.array(spelt, object)[codes]


def _written_columns(chunk: pd.DataFrame, columns: Sequence[int]) -> list[int]:
    kinds = [dtype.kind for dtype in chunk.dtypes]
    return [column for column in columns if kinds[column] not in "biuf"]


def _parsed(table: Table, column: pd.Series, mark: str) -> np.ndarray:
    codes, values = cells.distinct(column)
    numbers = [_number(value, mark) for value in values]
    if None in numbers:
        bad = numbers.index(None)
        fault = f"{cells.text_of(values[bad])!r} is not a number"
        if cells.is_number(cells.text_of(values[bad])):
            fault += f" with a decimal {'point' if mark == '.' else 'comma'}"
        raise _bad_cell(table, column.index[np.argmax(codes == bad)], column.name, fault)
    return np.array(numbers)[codes]


def _number(value: object, mark: str) -> float | None:
    if isinstance(value, Real):
        return float(value)
    cell = cells.text_of(value)
    if cells.is_missing_number(cell):
        return np.nan
    number = cells.number_of(cell, mark if isinstance(value, str) else ".")
    return _TRUTHS.get(cell.casefold()) if number is None else number


def _bad_cell(table: Table, row: int, column: int, fault: str) -> InputError:
    return InputError(
        f"{table.place(row)}, column {table.columns.names[column]!r}: {fault}. Correct or empty "
        "the cell, or name the column in ignore_columns, or in category_columns if it holds codes."
    )
