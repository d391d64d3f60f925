"""The sheet of a workbook that holds a table."""

import zipfile
from collections import Counter
from pathlib import Path

import pandas as pd

from pyro_dg.datasets.tables.cells import texts
from pyro_dg.datasets.tables.columns import TableSchema, loose
from pyro_dg.datasets.tables.files.header import find_header, is_enough, known_names, likely_row
from pyro_dg.datasets.tables.files.merged import Span, filled_in, merged_cells
from pyro_dg.datasets.tables.files.table import Table
from pyro_dg.datasets.tables.files.top import Top, width
from pyro_dg.datasets.tables.files.typed import FrameTable, explaining_damage
from pyro_dg.errors import InputError, import_extra, listed, unknown_name

MOST_WORKBOOK_BYTES = 2**30


class SheetTable(FrameTable):
    """One sheet of a workbook, from its cells as they lie."""

    is_laid_out = True

    def __init__(self, grid: pd.DataFrame, spans: list[Span], schema: TableSchema, path: Path):
        grid = filled_in(grid, spans)
        top = _top(grid, schema)
        header = find_header(top, likely_row(top, schema), schema, path)
        # A name that is merged downwards shows a header of several rows.
        if last := max((s.bottom + 1 for s in spans if s.top < header.row <= s.bottom), default=0):
            header = find_header(_top(grid[last - 1 :], schema), last, schema, path)
        if spans and header.row:
            header = header._replace(names=_names(grid, spans, header.row - 1))
        names = header.names + [""] * (grid.shape[1] - len(header.names))
        super().__init__(grid.iloc[header.data_row - 1 :].set_axis(names, axis=1), schema, path)
        self._frame.index += header.data_row - 1
        self.first_row = header.row + 1


def open_workbook(path: Path, schema: TableSchema) -> Table:
    import_extra("python_calamine", "Reading a workbook")
    with explaining_damage(path, "a workbook", "Save the sheet as CSV, or copy the file again"):
        _check_size(path)
        with pd.ExcelFile(path, engine="calamine") as book:
            wanted = loose(schema.sheet or schema.usual_sheet or "")
            names = [name for name in book.sheet_names if loose(name) == wanted]
            if schema.sheet and not names:
                raise unknown_name(f"sheet of {path}:", schema.sheet, book.sheet_names)
            grids = pd.read_excel(book, names or None, header=None, dtype=object, na_filter=False)
            tops = {name: top for name, grid in grids.items() if (top := _top(grid, schema)).rows}
            name = _sheet_of_data(tops, schema, path)
            spans = merged_cells(book, name, path) if schema.fills_merged_cells else []
    table = SheetTable(grids[name], spans, schema, path)
    table.sheet = name if len(tops) > 1 else ""
    return table


def _top(grid: pd.DataFrame, schema: TableSchema) -> Top:
    rows = []
    for index in grid.index[(grid != "").any(axis=1)]:
        rows.append((index + 1, list(texts(grid.loc[index]))))
        if is_enough(len(rows), len(rows) * grid.shape[1], index + 1, schema):
            break
    return Top(rows)


def _sheet_of_data(tops: dict[str, Top], schema: TableSchema, path: Path) -> str:
    """The one that looks most like data, and not like notes."""
    if not tops:
        raise InputError(f"{path} is empty. A table needs a header and a row for each example.")

    def likeness(top: Top) -> tuple[bool, bool]:
        names = top.rows[row := likely_row(top, schema)]
        return known_names(names, schema) > 0, width(names) > 1 and bool(top.below(row))

    scores = {name: likeness(top) for name, top in tops.items()}
    candidates = [name for name, score in scores.items() if score == max(scores.values())]
    if len(candidates) > 1:
        raise InputError(
            f"In {path}, each of the sheets {listed(map(repr, candidates))} could hold the table. "
            "Choose one with --set sheet=NAME, or save each as a file in one folder."
        )
    return candidates[0]


def _names(filled: pd.DataFrame, spans: list[Span], row: int) -> list[str]:
    """A name under several groups, such as x under left and right, begins with its group."""
    names, groups = texts(filled.iloc[row]), texts(filled.iloc[max(row - 1, 0)])
    for span in spans:
        if span.top <= row <= span.bottom:
            names[span.left + 1 : span.right + 1] = ""  # it names one column
    counts = Counter(filter(None, names))
    grouped = {c for s in spans if s.bottom == row - 1 for c in range(s.left, s.right + 1)}
    return [
        f"{groups[column]} {name}".strip() if counts[name] > 1 and column in grouped else name
        for column, name in enumerate(names)
    ]


def _check_size(path: Path) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
        if size > MOST_WORKBOOK_BYTES:
            raise InputError(
                f"{path} unpacks to {size / 2**30:,.1f} GiB, above the limit of "
                f"{MOST_WORKBOOK_BYTES / 2**30:g} GiB. Save the sheet as CSV or Parquet."
            )
