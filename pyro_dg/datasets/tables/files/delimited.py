"""CSV and TSV files as people save them, and the tables that R writes."""

import codecs
import io
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from pyro_dg.console import log
from pyro_dg.datasets.tables.columns import Columns, TableSchema, loose
from pyro_dg.datasets.tables.files.header import find_header, is_enough, known_names, likely_row
from pyro_dg.datasets.tables.files.table import Table
from pyro_dg.datasets.tables.files.top import Top, width
from pyro_dg.errors import InputError
from pyro_dg.files import encoding_of

_DELIMITERS = ("\t", ",", ";", "|")
_WHITESPACE = r"\s+"
_TWO_NUMBERS = re.compile(r"\d[\t;]-?\d")
"""What is left of 1,5;2,5 if it is cut at its commas."""
_BLOCK_BYTES = 2**16
_FEW_CELLS = 3
# Rows keep their line numbers, and no word is taken for a missing value.
_READ_CSV_OPTIONS = {
    "header": None,
    "index_col": False,
    "skip_blank_lines": False,
    "skipinitialspace": True,
    "keep_default_na": False,
    "low_memory": False,
}

Rows = list[list[str]]


class DelimitedTable(Table):
    row_word = "line"

    def __init__(self, path: Path, schema: TableSchema):
        self.path = path
        self.encoding = _encoding(path, schema.encoding)
        with self._explaining_errors():
            lines = self._first_lines(schema)
        self.delimiter, top, likely = _layout(path, lines, schema)
        names, row, self._data_row = find_header(top, likely, schema, path)
        if row:
            names[0] = names[0].removeprefix("# ")  # as numpy.savetxt writes a header
            below, is_quoted = top.below(self._data_row - 1), lines[row - 1].startswith('"')
            if _has_row_names(names, list(below.values()), self.delimiter, is_quoted):
                names.insert(0, "")
        self.first_row = row + 1
        self._is_spaced = f"{self.delimiter} " in lines[max(row - 1, 0)]
        self.columns = Columns(path, names, schema)
        # Room for trailing delimiters, and to notice a row with a cell too many.
        self._slots = max(len(top.rows[likely]), len(names) + 1)
        self.usual_decimal_mark = None if self.delimiter == ";" else "."

    def parse(self, rows: int, numbers: Collection[int], mark: str) -> Iterator[pd.DataFrame]:
        count, as_numbers = len(self.columns.names), set(numbers)
        as_text = [slot for slot in range(self._slots) if slot not in as_numbers]
        with (
            self._explaining_errors(),
            self.path.open(encoding=self.encoding) as file,
            pd.read_csv(
                file,
                sep=self.delimiter,
                skiprows=self._data_row - 1,
                names=range(self._slots),
                dtype=dict.fromkeys(as_text, object),
                na_values=[""],
                decimal=mark,
                chunksize=rows,
                **_READ_CSV_OPTIONS,
            ) as reader,
        ):
            for chunk in reader:
                chunk.index += self._data_row
                self._check_cells(chunk, as_text)
                yield chunk.iloc[:, :count]

    def note_reading(self) -> None:
        if self.encoding == "cp1252" and not self.columns.schema.encoding:
            log.info(
                "%s is not UTF-8, so it is read as Windows-1252. "
                "If names look wrong, use --set encoding=NAME.",
                self.path,
            )

    def _first_lines(self, schema: TableSchema) -> list[str]:
        lines, filled, cells = [], 0, 0
        with self.path.open(encoding=self.encoding) as file:
            for line in file:
                lines.append(line.removeprefix("\ufeff"))
                filled += bool(line.strip(' \n\t,;|"'))
                cells += max(map(line.count, (*_DELIMITERS, " ")))
                if is_enough(filled, cells, len(lines), schema):
                    break
        return lines

    def _check_cells(self, chunk: pd.DataFrame, as_text: list[int]) -> None:
        count = len(self.columns.names)
        cells = chunk[as_text].to_numpy(object, na_value="")
        spare = cells[:, count - self._slots :]
        for row in np.flatnonzero((spare != "").any(axis=1)):
            if extra := width(spare[row].tolist()):
                raise self._too_wide(chunk.index[row], count + extra)
        if "\n" in "".join(cells.ravel().tolist()):
            for column in cells.T:
                self._check_quotes(column.tolist(), chunk.index)

    def _check_quotes(self, cells: list[str], lines: pd.Index) -> None:
        """A cell with a row's worth of delimiters to each line has swallowed whole rows."""
        of_prose = "\0" if self._is_spaced else f"{self.delimiter} "
        if sum(of_prose in cell for cell in cells) > max(_FEW_CELLS, len(cells) / 10):
            return  # only a program that minds its quotes can have written these
        for line, cell in zip(lines, cells, strict=True):
            parted = cell.count(self.delimiter) - cell.count(of_prose)
            if 0 < cell.count("\n") * (len(self.columns.names) - 1) <= parted > 1:
                raise self._stray_quote(line)

    def _too_wide(self, line: int, cells: int) -> InputError:
        return InputError(
            f"{self.place(line)}, has {cells} cells, but the header has "
            f"{len(self.columns.names)}. Name every column, and put quotes around any value that "
            f"contains {' ' if self.delimiter == _WHITESPACE else self.delimiter!r}."
        )

    def _stray_quote(self, line: int) -> InputError:
        return InputError(f"{self.place(line)}, is not valid CSV. Look for a stray quote.")

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            raise _not_text(self.path, self.encoding) from error
        except pd.errors.ParserError as error:
            if found := re.search(r"in line (\d+), saw (\d+)", str(error)):
                raise self._too_wide(int(found[1]), int(found[2])) from error
            if found := re.search(r"starting at row (\d+)", str(error)):
                raise self._stray_quote(int(found[1]) + 1) from error
            raise InputError(f"{self.path} is not valid CSV ({error}). Save it again.") from error


def _encoding(path: Path, chosen: str | None) -> str:
    """Judged on the first block that is not plain ASCII, since the file may not fit in memory."""
    with path.open("rb") as file:
        blocks = iter(lambda: file.read(_BLOCK_BYTES), b"")
        sample = next((block for block in blocks if not block.isascii() or b"\0" in block), b"")
        is_utf16_or_32 = b"\0" in sample
        if is_utf16_or_32:
            _refuse_stray_nul(path, sample, file.tell() - len(sample))
        else:
            sample += file.readline(_BLOCK_BYTES)  # so that no letter is cut in two
    # A run passes its setting on to later tables, which may plainly be Unicode.
    if chosen and not is_utf16_or_32 and not sample.startswith(codecs.BOM_UTF8):
        try:
            return codecs.lookup(chosen).name
        except LookupError as error:
            raise InputError(
                f"Unknown encoding {chosen!r}. Use a name such as utf-8, cp1251 or shift_jis."
            ) from error
    if encoding := encoding_of(sample):
        return encoding
    raise _not_text(path, "Unicode or Windows-1252")


def _refuse_stray_nul(path: Path, block: bytes, offset: int) -> None:
    """UTF-16 and UTF-32 begin with their mark, or have a NUL beside every line break."""
    is_marked = block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    beside = max(block.count(b"\n\0"), block.count(b"\0\n"))
    if not is_marked and (offset or 2 * beside < block.count(b"\n")):
        position = offset + block.index(0) + 1
        raise InputError(
            f"{path} is not text throughout: byte {position:,} is a NUL, as in a damaged or binary "
            "file. Remove such characters, or save it again as CSV in UTF-8."
        )


def _not_text(path: Path, encoding: str) -> InputError:
    return InputError(
        f"{path} is not text in {encoding}. "
        "Save it as CSV in UTF-8, or name its encoding with --set encoding=NAME."
    )


def _layout(path: Path, lines: list[str], schema: TableSchema) -> tuple[str, Top, int]:
    """The delimiter, the first rows and the likely header's number.

    The delimiter is the one under which the header has the most names that we know. pandas' own
    guess goes by the first line, and so is misled by titles.
    """
    text = "".join(lines)
    if "\0" in text:
        raise _not_text(path, "Unicode or Windows-1252")
    layouts: list[tuple[tuple[int, ...], tuple[str, Top, int]]] = []
    is_one_column = bool(lines) and loose(lines[0]) in map(loose, schema.text_names())
    for delimiter in "\t" if is_one_column else (*_DELIMITERS, _WHITESPACE):
        if delimiter in ",;|" and delimiter not in text:
            continue  # it would give one column, as the tab does
        if delimiter == _WHITESPACE and any(all(rank[:2]) for rank, _ in layouts):
            continue  # it cannot win, and would give a column for each word of a text
        if (top := _top(tuple(lines), delimiter)).rows:
            row, last = top.rows[likely := likely_row(top, schema)], top.rows[max(top.rows)]
            names, count = known_names(row, schema), width(row)
            # Spaces also part the words of any title or name, so they come last.
            if delimiter != _WHITESPACE or 1 < count <= width(last) <= count + 1:
                is_parted = delimiter != _WHITESPACE and count > 1
                keeps_numbers = not any(map(_TWO_NUMBERS.search, row))
                rank = (names > 0, is_parted, names, keeps_numbers, count)
                layouts.append((rank, (delimiter, top, likely)))
    if not layouts:
        raise InputError(f"{path} is empty. A table needs a header and a row for each example.")
    return max(layouts, key=lambda layout: layout[0])[1]


@lru_cache(maxsize=len(_DELIMITERS) + 1)  # each kind's reader has a look at the same file
def _top(lines: tuple[str, ...], delimiter: str) -> Top:
    return Top(enumerate(_split(lines, delimiter), 1))


def _split(lines: tuple[str, ...], delimiter: str) -> Rows:
    if delimiter == _WHITESPACE:
        parts = (line.split() for line in lines)
    else:  # room for each comma of a long, quoted text would take minutes
        bare = re.sub(rf'(?<![^\n{delimiter}])"(?:[^"]++|"")*+"', "", "".join(lines))
        parts = (line.split(delimiter) for line in bare.split("\n"))
    names = range(max(map(len, parts), default=0) + 1)
    for ending in ("", '"'):  # the lines may stop within a quoted cell
        with suppress(pd.errors.ParserError, pd.errors.EmptyDataError):
            text = io.StringIO("".join(lines) + ending)
            options = {"dtype": object, "on_bad_lines": "skip", **_READ_CSV_OPTIONS}
            return pd.read_csv(text, sep=delimiter, names=names, **options).to_numpy().tolist()
    return []


def _has_row_names(names: list[str], rows: Rows, delimiter: str, is_quoted: bool) -> bool:
    """R starts each row with a name of its own, and writes nothing above them."""
    are_longer, firsts = [width(row) == len(names) + 1 for row in rows], [row[0] for row in rows]
    if 2 * sum(are_longer) <= len(rows) or len(set(firsts)) < len(firsts):
        return False
    if is_quoted or firsts == [str(count + 1) for count in range(len(rows))]:
        return True
    are_measured = any(re.fullmatch(r"-?\d*[.,]\d+", first) for first in firsts)
    return delimiter in ("\t", _WHITESPACE) and not are_measured
