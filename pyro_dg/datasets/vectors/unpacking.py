"""A table's durations as seconds, and its lists of one length as a column for each item."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from pyro_dg.datasets.tables import compound
from pyro_dg.datasets.tables.cells import is_missing_number
from pyro_dg.datasets.tables.columns import Columns, loose
from pyro_dg.datasets.tables.files.table import Table
from pyro_dg.datasets.tables.files.typed import FrameTable
from pyro_dg.datasets.vectors.schema import VectorSchema
from pyro_dg.errors import InputError


def unpacked(table: Table, schema: VectorSchema) -> Table:
    """The table itself, unless a column that may be a feature holds durations or lists."""
    columns, lengths, durations = table.columns, {}, []
    taken = set(columns.likely_roles().values())
    taken.update(
        c for n in (*schema.category_columns, *schema.categories) for c in columns.matches(n)
    )
    fitted = {c: length for n, length in schema.list_lengths.items() for c in columns.matches(n)}
    cells, is_known = table.head.to_numpy(object).T, table.head.notna().to_numpy().T
    for column in set(columns.candidates({})) - taken:
        first = cells[column][is_known[column]][:1].tolist()
        if column in fitted:
            lengths[column] = fitted[column]
        elif compound.are_durations(first) or compound.list_length(first) or _is_gap(first):
            values = compound.filled(table.head[column]).tolist()
            if compound.are_durations(values):
                durations.append(column)
            elif length := compound.list_length(values):
                lengths[column] = length
    return _Unpacked(table, schema, durations, lengths) if durations or lengths else table


def unpacked_frame(frame: pd.DataFrame) -> pd.DataFrame:
    if all(dtype.kind in "biuf" for dtype in frame.dtypes):
        return frame
    schema = VectorSchema.model_validate({"kind": "vector"})
    table = unpacked(FrameTable(frame.reset_index(drop=True), schema, "x"), schema)
    if not isinstance(table, _Unpacked):
        return frame
    return pd.concat(table.chunks()).set_axis(table.columns.names, axis=1)


def with_items(names: Sequence[str], lengths: Mapping[str, int]) -> tuple[str, ...]:
    """A list's name stands for all of its items."""
    items = {loose(name): compound.item_names(name, length) for name, length in lengths.items()}
    return tuple(item for name in names for item in items.get(loose(name), [name]))


def _is_gap(first: list[object]) -> bool:
    return bool(first) and isinstance(first[0], str) and is_missing_number(first[0])


class _Unpacked(Table):
    def __init__(
        self, table: Table, schema: VectorSchema, durations: list[int], lengths: dict[int, int]
    ):
        self._table, self._durations, self._lengths = table, durations, lengths
        own = table.columns.names
        named = [
            (item, column)
            for column, name in enumerate(own)
            for item in (
                compound.item_names(name, lengths[column]) if column in lengths else [name]
            )
        ]
        names, self._origins = zip(*named, strict=True)
        wanted = with_items(schema.feature_columns, {own[c]: n for c, n in lengths.items()})
        self.columns = Columns(table.columns.path, names, schema.updated(feature_columns=wanted))
        self.row_word, self.first_row = table.row_word, table.first_row
        self.is_laid_out, self.usual_decimal_mark = table.is_laid_out, table.usual_decimal_mark
        self.encoding, self.sheet = table.encoding, table.sheet

    def parse(self, rows: int, numbers: Collection[int], mark: str) -> Iterator[pd.DataFrame]:
        return map(self._unpack, self._table.parse(rows, self._plain(numbers), mark))

    def chunks(
        self, numbers: Collection[int] = (), mark: str = ".", *, keep_total: bool = False
    ) -> Iterator[pd.DataFrame]:
        rows = self.rows_in_a_chunk
        for chunk in self._table.chunks(self._plain(numbers), mark, keep_total=keep_total):
            for start in range(0, len(chunk), rows):
                yield self._unpack(chunk.iloc[start : start + rows])

    @cached_property
    def head(self) -> pd.DataFrame:
        return self._unpack(self._table.head)

    def note_reading(self) -> None:
        self._table.note_reading()

    def note_total(self) -> None:
        self._table.note_total()

    def _plain(self, columns: Collection[int]) -> set[int]:
        return {self._origins[column] for column in columns} - {*self._durations, *self._lengths}

    def _unpack(self, chunk: pd.DataFrame) -> pd.DataFrame:
        parts, start = [], 0
        for column in sorted([*self._durations, *self._lengths]):
            cells = chunk[column]
            numbers = self._items(cells) if column in self._lengths else compound.as_seconds(cells)
            parts += [chunk.iloc[:, start:column], numbers]
            start = column + 1
        return pd.concat([*parts, chunk.iloc[:, start:]], axis=1, ignore_index=True)

    def _items(self, cells: pd.Series) -> pd.DataFrame:
        length, lists = self._lengths[cells.name], compound.filled(cells)
        items = np.full((len(cells), length), np.nan)
        for place, (row, value) in zip(
            cells.index.get_indexer(lists.index), lists.items(), strict=True
        ):
            if (numbers := compound.numbers_of(value)) is None or len(numbers) != length:
                raise InputError(
                    f"{self.place(row)}, column {self._table.columns.names[cells.name]!r}: the "
                    f"cell is not a list of {length} numbers. Correct or empty it, or train with "
                    "the column in ignore_columns."
                )
            items[place] = numbers
        return pd.DataFrame(items, cells.index)
