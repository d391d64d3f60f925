"""A workbook's merged cells, whose value is stored in the first of them alone."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import pandas as pd

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


class Span(NamedTuple):
    """Its first and last row and column, from 0."""

    top: int
    left: int
    bottom: int
    right: int


def merged_cells(book: pd.ExcelFile, sheet: str, path: Path) -> list[Span]:
    if path.suffix.lower() == ".ods":
        return list(_in_open_document(path, sheet))
    ranges = book.book.get_sheet_by_name(sheet).merged_cell_ranges
    return [Span(*first, *last) for first, last in ranges or ()]


def filled_in(grid: pd.DataFrame, spans: list[Span]) -> pd.DataFrame:
    """A heading or a footnote, which has its row to itself, stays in its first cell."""
    if not spans:
        return grid
    cells = grid.to_numpy(copy=True)
    counts = (cells != "").sum(1)
    for top, left, bottom, right in spans:
        if top < len(cells) and left < cells.shape[1]:
            is_heading = right > left and counts[top] <= 1
            if not is_heading:
                cells[top : bottom + 1, left : right + 1] = cells[top, left]
    return pd.DataFrame(cells, dtype=object)


def _in_open_document(path: Path, sheet: str) -> Iterator[Span]:
    """calamine tells of merged cells in Excel's formats alone."""

    def count(element: ElementTree.Element, of: str) -> int:
        return int(element.get(f"{_TABLE}number-{of}", 1))

    with zipfile.ZipFile(path) as archive, archive.open("content.xml") as content:
        name, top = None, 0
        for event, element in ElementTree.iterparse(content, ("start", "end")):
            if (event, element.tag) == ("start", f"{_TABLE}table"):
                name, top = element.get(f"{_TABLE}name"), 0
            elif (event, element.tag) == ("end", f"{_TABLE}table-row"):
                left = 0
                for cell in element if name == sheet else ():
                    rows, columns = count(cell, "rows-spanned"), count(cell, "columns-spanned")
                    if rows * columns > 1:
                        yield Span(top, left, top + rows - 1, left + columns - 1)
                    left += count(cell, "columns-repeated")
                top += count(element, "rows-repeated")
                element.clear()
