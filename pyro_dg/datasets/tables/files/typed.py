"""Tables whose cells have types of their own."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from pyro_dg.datasets.tables.cells import clean
from pyro_dg.datasets.tables.columns import Columns, TableSchema
from pyro_dg.datasets.tables.files.table import Table
from pyro_dg.errors import InputError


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


@contextmanager
def explaining_damage(path: Path, what: str, cure: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # on a damaged file, these parsers raise almost anything
        raise InputError(f"{path} is damaged, or is not {what} ({error}). {cure}.") from error
