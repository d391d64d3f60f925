"""Opening a table, whatever its format. pandas does the parsing."""

from pathlib import Path

from pyro_dg.datasets.tables.files.delimited import DelimitedTable
from pyro_dg.datasets.tables.files.table import Table
from pyro_dg.datasets.tables.files.typed import ParquetTable, open_workbook
from pyro_dg.datasets.tables.formats import PARQUET_SUFFIXES, is_workbook
from pyro_dg.datasets.tables.settings import TableSettings


def open_table(path: Path, settings: TableSettings) -> Table:
    """Find the header of delimited text, a workbook or a Parquet file."""
    if is_workbook(path):
        return open_workbook(path, settings)
    if path.suffix.lower() in PARQUET_SUFFIXES:
        return ParquetTable(path, settings)
    return DelimitedTable(path, settings)
