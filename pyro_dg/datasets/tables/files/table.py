"""A table's rows, a chunk at a time, without what people put above, between and below them."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, pairwise

import numpy as np
import pandas as pd

from pyro_dg.console import log
from pyro_dg.datasets.tables.cells import text_of, texts
from pyro_dg.datasets.tables.columns import Columns, loose

_CELLS_SAMPLED = 2**16
_ROWS_SAMPLED = (20, 100)
_CHUNK_CELLS = 2**21
_MOST_ROWS_IN_A_CHUNK = 2**15
_TOTALS = ("total", "totals", "grandtotal", "sum", "summe", "gesamt")


class Table(ABC):
    """In a chunk, columns go by their position, and rows by their line or row, from 1."""

    columns: Columns
    row_word = "row"
    first_row = 0
    """The row just below the header."""
    is_laid_out = True
    """Whether a person may have added empty rows, repeated headers and a total."""
    usual_decimal_mark: str | None = "."
    """What 1.234 means if nothing else tells. None where it is as likely to be thousands."""
    encoding = ""
    sheet = ""
    _total = ""

    @abstractmethod
    def parse(self, rows: int, numbers: Collection[int], mark: str) -> Iterator[pd.DataFrame]:
        """All from the first row of data on. Text in `numbers` may come back as numbers."""

    @property
    def rows_in_a_chunk(self) -> int:
        return min(_CHUNK_CELLS // max(len(self.columns.names), 1) + 1, _MOST_ROWS_IN_A_CHUNK)

    def chunks(
        self, numbers: Collection[int] = (), mark: str = ".", *, keep_total: bool = False
    ) -> Iterator[pd.DataFrame]:
        """The rows of data. A closing total that stands in one of `numbers` is never kept."""
        chunks = self.parse(self.rows_in_a_chunk, numbers, mark)
        if self.is_laid_out:
            chunks = self._without_total(chunks, numbers if keep_total else None)
        return (chunk for chunk in chunks if len(chunk))

    @cached_property
    def head(self) -> pd.DataFrame:
        """The first rows of data, with no text taken for a number. A wide table gives fewer."""
        count = np.clip(_CELLS_SAMPLED // max(len(self.columns.names), 1), *_ROWS_SAMPLED)
        for chunk in self.parse(int(count), (), "."):
            if len(chunk := self._data_rows(chunk)[0] if self.is_laid_out else chunk):
                return chunk
        return pd.DataFrame(columns=range(len(self.columns.names)))

    @cached_property
    def samples(self) -> list[list[str]]:
        """The filled cells that each column has in `head`."""
        cells = self.head.to_numpy(object).T
        filled = (column[known] for column, known in zip(cells, pd.notna(cells), strict=True))
        return [list(filter(None, map(text_of, column))) for column in filled]

    def place(self, row: int) -> str:
        return f"{self.columns.path}, {self.row_word} {row}"

    def layout(self, roles: Mapping[str, int]) -> dict[str, str]:
        """The settings that would say what had to be found out of this table."""
        schema, names = self.columns.schema, self.columns.names
        found = {f"{role}_column": names[column] for role, column in roles.items()}
        found |= {"encoding": self.encoding, "sheet": self.sheet}
        return {
            name: value
            for name, value in found.items()
            if value and not getattr(schema, name, True)
        }

    def note_reading(self) -> None:  # noqa: B027 (most formats leave nothing to say)
        """Tell of any guess that was made in opening the table."""

    def _data_rows(self, chunk: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Without empty rows, the headers of joined files and the fences of pasted Markdown."""
        starts = _first_filled(chunk)
        is_data = (starts.cell != "") & ~starts.cell.str.fullmatch(r"```\w*")
        names = self.columns.names
        for row in starts.index[starts.cell == next(filter(None, names), "")]:
            is_data[row] &= tuple(texts(chunk.loc[row])) != names
        return (chunk, starts) if is_data.all() else (chunk[is_data], starts[is_data])

    def _without_total(
        self, chunks: Iterator[pd.DataFrame], only_in: Collection[int] | None
    ) -> Iterator[pd.DataFrame]:
        """A word that begins other rows too is a class's name, and no total."""
        totals = Counter[str]()
        filled = (pair for pair in map(self._data_rows, chunks) if len(pair[0]))
        for current, following in pairwise(chain(filled, [None])):
            assert current is not None
            chunk, starts = current
            words = starts.cell[starts.cell.str.contains("total|sum|gesamt", case=False)]
            totals.update(word for word in map(loose, words) if word in _TOTALS)
            cell, column = starts.iloc[-1]
            is_total = following is None and totals[loose(cell)] == 1
            if is_total and (only_in is None or column in only_in):
                self._total = f"{self.place(chunk.index[-1])} begins with {cell!r}"
                chunk = chunk.iloc[:-1]
            yield chunk

    def note_total(self) -> None:
        """For after the last chunk."""
        if self._total:
            log.info("%s, so it is passed over as a total.", self._total)


def shared_layout(layouts: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """What holds for all of several tables."""
    return {k: v for k, v in layouts[0].items() if all(each.get(k) == v for each in layouts)}


def _first_filled(chunk: pd.DataFrame) -> pd.DataFrame:
    """Each row's first filled `cell`, or "", and its `column`. A number counts as "0"."""
    cells, columns = np.full(len(chunk), "", object), np.zeros(len(chunk), int)
    empty = np.arange(len(chunk))
    for column in chunk:
        values = chunk[column].iloc[empty]
        is_numeric = pd.api.types.is_numeric_dtype(values)
        cells[empty] = np.where(values.isna(), "", "0") if is_numeric else texts(values)
        columns[empty] = column
        if not len(empty := empty[cells[empty] == ""]):
            break
    return pd.DataFrame({"cell": cells, "column": columns}, index=chunk.index)
