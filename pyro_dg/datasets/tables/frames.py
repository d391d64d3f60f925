"""A table of time steps as a DataFrame."""

import sys

import pandas as pd

from pyro_dg.datasets.tables.cells import texts
from pyro_dg.datasets.tables.files.numbers import decimal_mark, number_columns, numbers_in
from pyro_dg.datasets.tables.files.table import Table
from pyro_dg.datasets.tables.roles import RoleReader
from pyro_dg.errors import InputError

_LARGEST = sys.float_info.max


def as_frame(table: Table, roles: dict[str, int]) -> pd.DataFrame:
    """The whole table, with each row's line number as the index.

    Columns of numbers are float64, with NaN where a value is missing. Ignored columns, those that
    have a role, such as the label, and all others are text, with "" for an empty cell. The
    domain's column holds whole names, where domains are nested or periods.
    """
    table.note_reading()
    columns = table.columns
    everything = range(len(columns.names))
    taken = columns.ignored | set(roles.values())
    numbers = number_columns(table, [column for column in everything if column not in taken])
    mark, words = decimal_mark(table, numbers) or ".", sorted(set(everything) - set(numbers))
    is_numeric = columns.schema.outcome == "number"
    read = {r: c for r, c in roles.items() if "domain" in r or (r == "label" and is_numeric)}
    reader = RoleReader(table, read) if "domain" in read or "label" in read else None
    parts = []
    for chunk in table.chunks(numbers, mark):
        text = {column: texts(chunk[column]) for column in words}
        if reader:
            text |= {roles[role]: cells for role, cells in reader.cells(chunk).items()}
        part = pd.DataFrame(numbers_in(table, chunk, numbers, mark, _LARGEST), chunk.index, numbers)
        parts.append(part.join(pd.DataFrame(text, chunk.index, dtype=object)))
    if not parts:
        raise InputError(
            f"{columns.path} has no rows below its header. Add a row for each example."
        )
    table.note_total()
    return pd.concat(parts)[list(everything)].set_axis(columns.names, axis=1)
