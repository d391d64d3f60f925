"""Some rows of features as they were read, whatever their file's format."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.tables.cells import distinct, text_of


@dataclass(frozen=True, eq=False)
class Origin:
    """What all parts of one file share."""

    name: str
    features: tuple[str, ...]
    """The name of each column of values, or () if the file gives none."""
    label_column: str | None
    left_out: dict[str, str] = field(default_factory=dict)
    """The reason for each column that is neither read nor has a role."""
    decimal_mark: str | None = None
    date_format: str | None = None
    layout: dict[str, str] = field(default_factory=dict)
    is_table: bool = True
    """False for a matrix, of which every column is meant as a feature."""


@dataclass(frozen=True, eq=False)
class Part:
    origin: Origin
    values: np.ndarray
    """[rows, features], with all the digits that the file has."""
    cells: dict[str, np.ndarray]
    """Each row's path, and its label, domain, group and split if the file has them."""
    levels: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """As in `Examples`."""

    def __len__(self) -> int:
        return len(self.values)

    def column(self, role: str) -> list[str]:
        return self.cells[role].tolist() if role in self.cells else [""] * len(self)


def coded(column: pd.Series) -> tuple[np.ndarray, tuple[str, ...]]:
    """A column of text as each cell's place among its values, and those."""
    codes, values = distinct(column)
    return codes % len(values), tuple(map(text_of, values))


def words_of(examples: Examples, place: int) -> tuple[np.ndarray, Sequence[str]]:
    """A column of the store as `coded` gives it, though it may hold numbers."""
    column = examples.store[:, place]
    if (levels := examples.levels.get(examples.features[place])) is None:
        return coded(pd.Series(column))
    return column.astype(int), levels


def named_rows(
    cells: dict[str, np.ndarray], file_name: str | None, start: int, count: int
) -> dict[str, np.ndarray]:
    """A row without a name is FILE#ROW, from 1. In memory, each row is its position, from 0."""
    rows = range(start, start + count)
    names = np.array([f"{file_name}#{row + 1}" if file_name else str(row) for row in rows], object)
    if file_name and "path" in cells:
        names = np.where(cells["path"] == "", names, cells["path"])
    return cells | {"path": names}
