"""Numbers as spreadsheets write them: decimal commas, grouped thousands, typographic minus."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
from pydantic import TypeAdapter

from pyro_dg.datasets.tables.text import TextTable, clean
from pyro_dg.errors import InputError

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "."}
_STARTS_AS_NUMBER = re.compile(r"[-+\u2212($\u20ac\u00a3<> ']*([.,]?\d|inf$)", re.IGNORECASE)
_EITHER_MARK = re.compile(r"[-+\u2212]?[1-9]\d{0,2}[.,]\d{3}")
_SPACE_GROUPS = " '\u2019\u00a0\u202f"
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{other}{_SPACE_GROUPS}]\d{{3}})+([{mark}]\d*)?")
    for mark, other in (".,", ",.")
}
_FLOATS = TypeAdapter(list[float])  # three times as fast as float() or numpy.loadtxt
_JOINER = "\0"  # a text table holds none


def is_missing(cell: str) -> bool:
    return clean(cell).casefold() in _MISSING


def are_numbers(cells: Sequence[str]) -> bool:
    """Whether a column is meant as numbers. One that is must then be right in every cell."""
    filled = [clean(cell) for cell in cells if not is_missing(cell)]
    return 2 * sum(bool(_STARTS_AS_NUMBER.match(cell)) for cell in filled) >= max(len(filled), 1)


def decimal_mark(table: TextTable, columns: Sequence[int]) -> str:
    """The mark that the settings give, or else the first number that can be read in one way."""
    setting = table.columns.settings.decimal_mark
    if setting != "auto":
        return "." if setting == "point" else ","
    doubt = ""
    for line, cell in _cells_with_marks(table, columns):
        if not _EITHER_MARK.fullmatch(cell):
            for mark in ".,":
                if _parse(cell, mark) is not None:
                    return mark
        elif not doubt and ("," in cell or table.delimiter == ";"):
            doubt = f"{table.path}, line {line}: {cell} could be a fraction or thousands."
    if doubt:
        raise InputError(f"{doubt} Use --set decimal_mark=comma or --set decimal_mark=point.")
    return "."


def parse_row(
    table: TextTable, line: int, cells: list[str], columns: Sequence[int], mark: str
) -> np.ndarray:
    """The chosen cells of a row as float32. A bad one is named by its line and column."""
    chosen = [cells[column] for column in columns]
    with np.errstate(over="ignore"):
        values = _parse_plain(chosen, mark)
        if values is None:
            values = np.array([_parse(clean(cell), mark) for cell in chosen], dtype=np.float32)
    if np.isfinite(values).all():
        return values
    column = columns[int(np.argmin(np.isfinite(values)))]
    cell, name = clean(cells[column]), table.columns.names[column]
    if is_missing(cell):
        fault = f"the value is missing{f' ({cell})' if cell else ''}"
    elif _parse(cell, mark) is not None:
        fault = f"{cell} is infinite or too large"
    else:
        fault = f"{cell!r} is not a number with a decimal {'point' if mark == '.' else 'comma'}"
    raise InputError(
        f"{table.path}, line {line}, column {name!r}: {fault}. Correct the cell, "
        "remove the row, or leave the column out with --set ignore_columns=NAME."
    )


def _cells_with_marks(table: TextTable, columns: Sequence[int]) -> Iterator[tuple[int, str]]:
    for line, cells in table.rows():
        chosen = [cells[column] for column in columns]
        joined = "".join(chosen)
        if "." in joined or "," in joined:
            yield from ((line, clean(cell)) for cell in chosen if "." in cell or "," in cell)


def _parse_plain(cells: list[str], mark: str) -> np.ndarray | None:
    """The fast way, for a row with nothing unusual in it."""
    joined = _JOINER.join(cells)
    if "_" in joined or (mark == "," and "." in joined):
        return None
    if mark == ",":
        cells = joined.replace(",", ".").split(_JOINER)
    try:
        return np.fromiter(_FLOATS.validate_python(cells), np.float32, len(cells))
    except ValueError:
        return None


def _parse(cell: str, mark: str) -> float | None:
    other = "," if mark == "." else "."
    cell = cell.replace("\u2212", "-")
    if _GROUPED[mark].fullmatch(cell):
        cell = re.sub(f"[{other}{_SPACE_GROUPS}]", "", cell)
    if other in cell or "_" in cell:  # Python reads 1_2 as 12
        return None
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return None
