"""Printing a table that may be wider than the terminal, without breaking a number in two."""

import shutil
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pyro_dg.cli.output import print_line, print_table

if TYPE_CHECKING:
    from pyro_dg.inspection.tables import SummaryTable

_GAP = 2


def print_titled(table: "SummaryTable", prefix: str = "") -> None:
    if table.title:
        print_line(prefix + table.title)
    print_in_parts(table.header, table.rows, table.keys)


def print_in_parts(header: Sequence[str], rows: Sequence[Sequence[Any]], keys: int = 1) -> None:
    """Columns that do not fit go into a further table, which repeats the first `keys` columns."""
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    widths = [_GAP + max(map(_width, column)) for column in zip(header, *rows, strict=True)]
    parts = [list(range(keys + 1))]
    for column in range(keys + 1, len(header)):
        if sum(widths[c] for c in [*parts[-1], column]) > room + _GAP:
            parts.append(list(range(keys)))
        parts[-1].append(column)
    for part in parts:
        print_table([header[c] for c in part], [[row[c] for c in part] for row in rows])
        print_line()


def _width(value: Any) -> int:
    if isinstance(value, int | float):
        return len(f"{value:,.3f}" if isinstance(value, float) else f"{value:,}")
    return len(value or "-")
