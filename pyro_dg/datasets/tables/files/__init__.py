"""Opening a table, whatever its format. pandas does the parsing."""

from pathlib import Path
from typing import TypeAlias

import pandas as pd

from pyro_dg.datasets.tables.columns import TableSchema
from pyro_dg.datasets.tables.files.delimited import DelimitedTable
from pyro_dg.datasets.tables.files.parquet import ParquetTable
from pyro_dg.datasets.tables.files.table import Table
from pyro_dg.datasets.tables.files.typed import FrameTable
from pyro_dg.datasets.tables.files.workbooks import open_workbook
from pyro_dg.datasets.tables.formats import PARQUET_SUFFIXES, is_workbook

TableSource: TypeAlias = Path | pd.DataFrame
FRAME_NAME = "the DataFrame"


def open_table(path: TableSource, schema: TableSchema) -> Table:
    """Find the header of delimited text, a workbook, or a Parquet file or folder."""
    if isinstance(path, pd.DataFrame):
        return FrameTable(path, schema, FRAME_NAME)
    if path.is_dir():
        return ParquetTable(path, schema)
    if is_workbook(path):
        return open_workbook(path, schema)
    if path.suffix.lower() in PARQUET_SUFFIXES:
        return ParquetTable(path, schema)
    return DelimitedTable(path, schema)
