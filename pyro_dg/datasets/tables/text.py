"""CSV and TSV files as people save them: any encoding, any delimiter, a title on top."""

import codecs
import csv
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median_low

from pyro_dg.console import log
from pyro_dg.datasets.tables.columns import Columns, header_names, loose
from pyro_dg.datasets.tables.formats import first_bytes, refuse_spreadsheet
from pyro_dg.datasets.tables.settings import TableSettings
from pyro_dg.errors import InputError

_DELIMITERS = "\t,;|"
_ROWS_SEARCHED_FOR_HEADER = 30
_LONGEST_NAME = 200
_TOTALS = ("total", "totals", "grandtotal", "sum", "summe", "gesamt")
_FALLBACK_ENCODING = "cp1252"
_BYTE_ORDER_MARKS = {  # UTF-32's begins with UTF-16's, so it comes first
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}

Row = tuple[int, list[str]]
"""A line number, from 1, and that line's cells."""


@dataclass(frozen=True)
class TextTable:
    """A table whose layout is known. Its rows stay on disk until they are asked for."""

    path: Path
    encoding: str
    delimiter: str
    header: Row
    columns: Columns

    def rows(self) -> Iterator[Row]:
        """The rows below the header, each as wide as it. Cells may have spaces around them."""
        header_line, header = self.header
        width = len(header)
        rows = _filled_rows(self.path, self.encoding, self.delimiter)
        # Files that were joined end to end repeat their header.
        body = ((line, cells) for line, cells in rows if line > header_line and cells != header)
        for line, cells in _without_total(body):
            if any(cell.strip() for cell in cells[width:]):
                raise InputError(
                    f"{self.path}, line {line}, has {len(cells)} cells, but the header has "
                    f"{width}. Name every column, and put quotes around any value that "
                    f"contains {self.delimiter!r}."
                )
            yield line, cells if len(cells) == width else (cells + [""] * width)[:width]

    def note_encoding(self) -> None:
        if self.encoding == _FALLBACK_ENCODING and not self.columns.settings.encoding:
            log.info(
                "%s is not UTF-8, so it is read as Windows-1252. "
                "If names look wrong, use --set encoding=NAME.",
                self.path,
            )


def open_table(path: Path, settings: TableSettings) -> TextTable:
    """Find a table's encoding, delimiter and header.

    The delimiter is the one under which the header has the most names that we know. Counting
    delimiters instead would be misled by decimal commas.
    """
    refuse_spreadsheet(path)
    encoding = _encoding_of(path, settings.encoding)
    known = header_names(settings)
    samples = {mark: list(_first_rows(path, encoding, mark)) for mark in _DELIMITERS}
    headers = {mark: _header_among(rows, known) for mark, rows in samples.items() if rows}
    if not headers:
        raise InputError(f"{path} is empty. A table needs a header and a row for each example.")
    delimiter, header = max(
        headers.items(), key=lambda item: (_known_names(item[1], known), _width(item[1]))
    )
    names = [clean(cell) for cell in header[1]]
    names[0] = names[0].removeprefix("# ")  # as numpy.savetxt writes a header
    return TextTable(path, encoding, delimiter, header, Columns(path, names, settings))


def clean(cell: str) -> str:
    """A cell without the spaces, visible or not, around it."""
    return cell.strip().strip("\ufeff\u200b").strip()


def _header_among(rows: list[Row], known: set[str]) -> Row:
    """The first row that has a known name, and that is no title: not narrower than the data."""
    data_width = median_low(map(_width, rows[len(rows) // 2 :]))
    return max(rows, key=lambda row: (_known_names(row, known) > 0, _width(row) >= data_width))


def _known_names(row: Row, known: set[str]) -> int:
    return len(known.intersection(loose(cell) for cell in row[1] if len(cell) <= _LONGEST_NAME))


def _width(row: Row) -> int:
    return max(count for count, cell in enumerate(row[1], 1) if cell.strip())


def _first_rows(path: Path, encoding: str, delimiter: str) -> Iterator[Row]:
    """Rows that might be the header. Under a wrong delimiter, quotes need not make sense."""
    with path.open(encoding=encoding, errors="replace", newline="") as file:
        reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
        rows = ((reader.line_num, cells) for cells in reader if any(map(str.strip, cells)))
        try:
            yield from islice(rows, _ROWS_SEARCHED_FOR_HEADER)
        except csv.Error:
            return


def _without_total(rows: Iterator[Row]) -> Iterator[Row]:
    """Drop a spreadsheet's closing total. A word that begins other rows too is a class's name."""
    last, first_words = None, Counter[str]()
    for row in rows:
        if last:
            yield last
        last, word = row, loose(next(filter(clean, row[1])))
        first_words[word] += word in _TOTALS
    if last and first_words[word] != 1:
        yield last


def _filled_rows(path: Path, encoding: str, delimiter: str) -> Iterator[Row]:
    with path.open(encoding=encoding, newline="") as file:
        reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
        line = 0
        try:
            for cells in reader:
                line = reader.line_num
                # A table that was pasted from Markdown keeps its fences.
                if any(map(clean, cells)) and not cells[0].startswith("```"):
                    yield line, cells
        except csv.Error as error:
            raise InputError(
                f"{path}, line {line + 1}, is not valid CSV: {error}. Look for a stray quote."
            ) from error


def _encoding_of(path: Path, chosen: str | None) -> str:
    start = first_bytes(path, 512)
    marked = [name for mark, name in _BYTE_ORDER_MARKS.items() if start.startswith(mark)]
    if marked:
        candidates = marked[:1]
    elif chosen:
        candidates = [chosen]
    elif start.count(0) > len(start) // 4:  # UTF-16 without its mark
        candidates = ["utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"]
    else:
        candidates = ["utf-8", _FALLBACK_ENCODING]
    for encoding in candidates:
        if _is_text(path, encoding):
            return encoding
    raise InputError(
        f"{path} is not text in {' or '.join(candidates)}. "
        "Save it as CSV in UTF-8, or name its encoding with --set encoding=NAME."
    )


def _is_text(path: Path, encoding: str) -> bool:
    try:
        with path.open(encoding=encoding, newline="") as file:
            return not any("\0" in block for block in iter(lambda: file.read(1 << 20), ""))
    except UnicodeError:
        return False
    except LookupError as error:
        raise InputError(
            f"Unknown encoding {encoding!r}. Use a name such as utf-8, cp1251 or shift_jis."
        ) from error
