"""The first rows of a table: which of them hold values, names or units."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from statistics import median_low

from pyro_dg.datasets.tables.cells import clean, is_missing_number, is_number, number_of

_ROWS_JUDGED = 9
_FEWEST_IN_A_SCALE = 8
_UNIT = re.compile(r"-|\[.*\]|\(.*\)")
_BAD_NUMBER = re.compile(r"#\w.*|[<>~]? ?[-+]?\d[\d.,]*(\s.*|\w*)")
"""Such as #DIV/0!, <0.1 or 5 mm: a cell to be corrected, and no unit."""


class Top:
    """The filled rows among the first, by their numbers from 1. All have one length."""

    def __init__(self, rows: Iterable[tuple[int, Sequence[str]]]):
        self.rows = {number: list(map(clean, row)) for number, row in rows if width(row)}
        self._lower_half = list(self.rows.values())[len(self.rows) // 2 :]

    @cached_property
    def usual_width(self) -> int:
        return median_low(map(width, self._lower_half))

    @cached_property
    def number_columns(self) -> list[int]:
        columns = zip(*self._lower_half[-_ROWS_JUDGED:], strict=True)
        filled = ([cell for cell in cells if not is_missing_number(cell)] for cells in columns)
        return [c for c, cells in enumerate(filled) if 2 * sum(map(is_number, cells)) > len(cells)]

    def below(self, number: int) -> dict[int, list[str]]:
        return {later: row for later, row in self.rows.items() if later > number}

    def holds_values(self, number: int) -> bool:
        """Whether it has a number, or a gap, wherever the rows below have numbers."""
        if not has_number(row := self.rows[number]):
            return False
        filled = [row[c] for c in self.number_columns if not is_missing_number(row[c])]
        return bool(filled) and all(map(is_number, filled))

    def holds_headings(self, number: int) -> bool:
        """Whether it has words above the numbers, such as units, and nothing like a value."""
        cells = {column: cell for column, cell in enumerate(self.rows[number]) if cell}
        if has_number(cells.values()):
            return False
        if all(map(_UNIT.fullmatch, cells.values())):
            return True
        above_numbers = [cells.pop(column) for column in self.number_columns if column in cells]
        return (
            not all(map(is_missing_number, above_numbers))
            and not any(map(_BAD_NUMBER.fullmatch, above_numbers))
            and not any(_has_digit(cell) or self.recurs(number, c) for c, cell in cells.items())
        )

    def holds_names(self, number: int) -> bool:
        """Whether it has a word of its own for each column of the data."""
        row = self.rows[number]
        names = set(filter(None, row))
        is_whole = len(names) == width(row) == self.usual_width
        return is_whole and not has_number(names) and not any(map(_UNIT.fullmatch, names))

    def holds_numbered_names(self, number: int) -> bool:
        """Whether its numbers count the columns or are a scale, as of wavelengths or depths."""
        row, below = self.rows[number], list(self.below(number).values())
        for column, cell in enumerate(row):
            is_word = not is_missing_number(cell) and not _has_digit(cell)
            if is_word and below and all(_has_digit(other[column]) for other in below):
                return True  # above dates or identifiers
        steps = self._steps(row)
        if not _run_one_way(steps):
            return False
        if len(steps) + 1 >= _FEWEST_IN_A_SCALE:
            return not (below and _run_one_way(self._steps(below[0]))) or len(set(steps)) == 1
        written = [row[column] for column in self.number_columns if row[column]]
        if not all(map(str.isdecimal, written)):
            return False
        is_count = set(steps) <= {1} and (written[0] == "0" or len(written) > 2)
        columns = ([other[column] for other in below] for column in self.number_columns)
        is_above_fractions = not any(all(map(str.isdecimal, cells)) for cells in columns)
        return is_count or (is_above_fractions and len(written) > 1)

    def recurs(self, number: int, column: int) -> bool:
        """Whether another row has this cell too, and is no copy, as a repeated header is."""
        row = self.rows[number]
        return any(other[column] == row[column] and other != row for other in self.rows.values())

    def _steps(self, row: Sequence[str]) -> list[float]:
        cells = filter(None, (row[column] for column in self.number_columns))
        values = (number_of(cell, ".") or number_of(cell, ",") or 0 for cell in cells)
        return [second - first for first, second in pairwise(values)]


def width(row: Sequence[str]) -> int:
    """Up to the last filled cell."""
    return next((count for count in range(len(row), 0, -1) if clean(row[count - 1])), 0)


def has_number(cells: Iterable[str]) -> bool:
    return any(map(is_number, cells))


def _has_digit(cell: str) -> bool:
    return any(map(str.isdecimal, cell))


def _run_one_way(steps: Sequence[float]) -> bool:
    return all(step > 0 for step in steps) or all(step < 0 for step in steps)
