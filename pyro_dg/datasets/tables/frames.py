"""Any table file as a DataFrame."""

from pathlib import Path

import numpy as np
import pandas as pd

from pyro_dg.datasets.tables.cells import texts
from pyro_dg.datasets.tables.files import open_table
from pyro_dg.datasets.tables.files.numbers import decimal_mark, number_columns, numbers_in
from pyro_dg.datasets.tables.settings import TableSettings
from pyro_dg.errors import InputError


def read_table(path: Path, settings: TableSettings) -> pd.DataFrame:
    """Delimited text, a workbook or Parquet, with each row's line number as the index.

    Columns of numbers are float64, with NaN where a value is missing. Ignored columns, those that
    have a role, such as the label, and all others are text, with "" for an empty cell.
    """
    table = open_table(path, settings)
    table.note_reading()
    columns = table.columns
    everything = range(len(columns.names))
    taken = columns.ignored | set(columns.roles(strict=False).values())
    numbers = number_columns(table, [column for column in everything if column not in taken])
    mark, words = decimal_mark(table, numbers) or ".", sorted(set(everything) - set(numbers))
    parts = [
        pd.DataFrame(
            numbers_in(table, chunk, numbers, mark, np.float64), chunk.index, numbers
        ).join(
            pd.DataFrame(
                {column: texts(chunk[column]) for column in words}, chunk.index, dtype=object
            )
        )
        for chunk in table.chunks(numbers, mark)
    ]
    if not parts:
        raise InputError(f"{path} has no rows below its header. Add a row for each example.")
    table.note_total()
    return pd.concat(parts)[list(everything)].set_axis(columns.names, axis=1)
