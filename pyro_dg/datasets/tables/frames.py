"""Any table file as a DataFrame."""

import pandas as pd

from pyro_dg.datasets.tables.cells import texts
from pyro_dg.datasets.tables.files import Source, open_table
from pyro_dg.datasets.tables.files.numbers import decimal_mark, number_columns, numbers_in
from pyro_dg.datasets.tables.roles import RoleReader
from pyro_dg.datasets.tables.settings import TableSettings
from pyro_dg.errors import InputError


def read_table(source: Source, settings: TableSettings) -> pd.DataFrame:
    """Delimited text, a workbook or Parquet, with each row's line number as the index.

    Columns of numbers are float64, with NaN where a value is missing. Ignored columns, those that
    have a role, such as the label, and all others are text, with "" for an empty cell. The
    domain's column holds whole names, where domains are nested or periods.
    """
    table = open_table(source, settings)
    table.note_reading()
    columns, roles = table.columns, table.columns.roles(strict=False)
    everything = range(len(columns.names))
    taken = columns.ignored | set(roles.values())
    numbers = number_columns(table, [column for column in everything if column not in taken])
    mark, words = decimal_mark(table, numbers) or ".", sorted(set(everything) - set(numbers))
    levels = {role: column for role, column in roles.items() if "domain" in role}
    domains = RoleReader(table, levels, strict="domain" in roles)
    parts = []
    for chunk in table.chunks(numbers, mark):
        text = {column: texts(chunk[column]) for column in words}
        text |= {roles[role]: cells for role, cells in domains.cells(chunk).items()}
        part = pd.DataFrame(numbers_in(table, chunk, numbers, mark, float), chunk.index, numbers)
        parts.append(part.join(pd.DataFrame(text, chunk.index, dtype=object)))
    if not parts:
        raise InputError(
            f"{columns.path} has no rows below its header. Add a row for each example."
        )
    table.note_total()
    return pd.concat(parts)[list(everything)].set_axis(columns.names, axis=1)
