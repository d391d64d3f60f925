"""CSV files in which a user's text stays text when a spreadsheet opens them."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TextIO

_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
_ROWS_AT_ONCE = 1000


def write_rows(file: TextIO, rows: Iterable[Sequence[Any]]) -> None:
    """Text that would run as a formula gets a leading apostrophe, which `read_rows` removes."""
    plain = csv.writer(file, lineterminator="\n")
    quoted = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
    rows = iter(rows)
    while block := list(islice(rows, _ROWS_AT_ONCE)):
        texts = [cell for row in block for cell in row if isinstance(cell, str)]
        if "\r" not in "".join(texts) and not any(map(_FORMULA.match, texts)):
            plain.writerows(block)
            continue
        for row in block:
            # The plain writer would leave a carriage return unquoted, and so break the row in two.
            has_return = any(isinstance(cell, str) and "\r" in cell for cell in row)
            (quoted if has_return else plain).writerow(map(_as_text, row))


def read_rows(file: Iterable[str]) -> Iterator[list[str]]:
    for row in csv.reader(file):
        yield [as_given(cell) for cell in row]


def as_given(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _as_text(cell: Any) -> Any:
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell
