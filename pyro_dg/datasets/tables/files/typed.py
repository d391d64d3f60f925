"""Tables whose cells have types of their own: DataFrames, workbooks and Parquet files."""

import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from pyro_dg.datasets.tables.cells import clean, texts
from pyro_dg.datasets.tables.columns import Columns, TableSchema, loose
from pyro_dg.datasets.tables.files.table import (
    ROWS_SEARCHED_FOR_HEADER,
    Table,
    header_among,
    known_names,
    width,
)
from pyro_dg.errors import InputError, import_extra, listed, unknown_name

MOST_WORKBOOK_BYTES = 2**30


class FrameTable(Table):
    """A DataFrame. The named levels of its index count as columns."""

    is_laid_out = False

    def __init__(self, frame: pd.DataFrame, schema: TableSchema, name: Path | str):
        levels = [level for level in frame.index.names if level and level not in frame.columns]
        frame = frame.reset_index(levels) if levels else frame
        self.columns = Columns(name, [clean(str(column)) for column in frame.columns], schema)
        self._frame = frame.set_axis(range(frame.shape[1]), axis=1)
        self._frame.index = pd.RangeIndex(1, len(frame) + 1)

    def parse(self, rows: int, numbers: Collection[int], mark: str) -> Iterator[pd.DataFrame]:
        frame = self._frame
        return (frame.iloc[start : start + rows] for start in range(0, len(frame), rows))


class SheetTable(FrameTable):
    """One sheet of a workbook, from its cells as they lie."""

    is_laid_out = True

    def __init__(self, grid: pd.DataFrame, schema: TableSchema, path: Path):
        known = schema.header_names()
        top = grid[(grid != "").any(axis=1)].head(ROWS_SEARCHED_FOR_HEADER)
        rows = [list(texts(row)) for _, row in top.iterrows()]
        place = header_among(rows, known) if any(map(width, rows)) else None
        names, row = ([""] * grid.shape[1], 0) if place is None else (rows[place], top.index[place])
        super().__init__(grid.iloc[row + 1 :].set_axis(names, axis=1), schema, path)
        self._frame.index += row + 1
        self.first_row = row + 2
        self.likeness = (known_names(names, known) > 0, width(names) > 1 and len(self._frame) > 0)
        """How much the sheet looks like data, and not like notes."""


class ParquetTable(Table):
    is_laid_out = False

    def __init__(self, path: Path, schema: TableSchema):
        self._parquet = import_extra("pyarrow.parquet", "Reading Parquet")
        self.path = path
        with _explaining_damage(path, "a Parquet file", "Save or copy it again"):
            names = self._parquet.read_schema(path).names
        self.columns = Columns(path, list(map(clean, names)), schema)

    def parse(self, rows: int, numbers: Collection[int], mark: str) -> Iterator[pd.DataFrame]:
        first = 1
        with (
            _explaining_damage(self.path, "a Parquet file", "Save or copy it again"),
            self._parquet.ParquetFile(self.path) as file,
        ):
            for batch in file.iter_batches(rows):
                chunk = batch.to_pandas(ignore_metadata=True, integer_object_nulls=True)
                chunk.index += first
                first += len(chunk)
                yield chunk.set_axis(range(chunk.shape[1]), axis=1)


def open_workbook(path: Path, schema: TableSchema) -> Table:
    import_extra("python_calamine", "Reading a workbook")
    with _explaining_damage(path, "a workbook", "Save the sheet as CSV, or copy the file again"):
        _check_size(path)
        with pd.ExcelFile(path, engine="calamine") as book:
            wanted = loose(schema.sheet or schema.usual_sheet or "")
            names = [name for name in book.sheet_names if loose(name) == wanted]
            if schema.sheet and not names:
                raise unknown_name(f"sheet of {path}:", schema.sheet, book.sheet_names)
            grids = pd.read_excel(book, names or None, header=None, dtype=object, na_filter=False)
    sheets = {name: SheetTable(grid, schema, path) for name, grid in grids.items() if grid.size}
    if not sheets:
        raise InputError(f"{path} is empty. A table needs a header and a row for each example.")
    best = max(sheet.likeness for sheet in sheets.values())
    candidates = [name for name, sheet in sheets.items() if sheet.likeness == best]
    if len(candidates) > 1:
        raise InputError(
            f"In {path}, each of the sheets {listed(map(repr, candidates))} could hold the table. "
            "Choose one with --set sheet=NAME, or save each as a file in one folder."
        )
    table = sheets[candidates[0]]
    table.sheet = candidates[0] if len(sheets) > 1 else ""
    return table


def _check_size(path: Path) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
        if size > MOST_WORKBOOK_BYTES:
            raise InputError(
                f"{path} unpacks to {size / 2**30:,.1f} GiB, above the limit of "
                f"{MOST_WORKBOOK_BYTES / 2**30:g} GiB. Save the sheet as CSV or Parquet."
            )


@contextmanager
def _explaining_damage(path: Path, what: str, cure: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # on a damaged file, these parsers raise almost anything
        raise InputError(f"{path} is damaged, or is not {what} ({error}). {cure}.") from error
