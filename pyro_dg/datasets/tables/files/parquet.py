"""A Parquet file, or a folder of them that is partitioned as in site=Oslo/part-0.parquet."""

from collections.abc import Collection, Iterator
from pathlib import Path
from urllib.parse import unquote

import pandas as pd

from pyro_dg.datasets.tables.cells import clean
from pyro_dg.datasets.tables.columns import Columns, TableSchema
from pyro_dg.datasets.tables.files.table import Table
from pyro_dg.datasets.tables.files.typed import explaining_damage
from pyro_dg.datasets.tables.formats import partitions_in
from pyro_dg.errors import import_extra

_NO_KEY = "__HIVE_DEFAULT_PARTITION__"
_DAMAGE = ("a Parquet file", "Save or copy it again")


class ParquetTable(Table):
    """The keys of the folders are columns of text, so that site=007 keeps its name."""

    is_laid_out = False

    def __init__(self, path: Path, schema: TableSchema):
        self._parquet = import_extra("pyarrow.parquet", "Reading Parquet")
        files = partitions_in(path) if path.is_dir() else [path]
        self._keys = {file: _keys(file.relative_to(path).parts[:-1]) for file in files}
        self._names: list[str] = []
        for file, keys in self._keys.items():
            with explaining_damage(file, *_DAMAGE):
                own, seen = self._parquet.read_schema(file).names, set(self._names)
            own += [key for key in keys if key not in own]
            self._names += [name for name in own if name not in seen]
        self.columns = Columns(path, list(map(clean, self._names)), schema)

    def parse(self, rows: int, numbers: Collection[int], mark: str) -> Iterator[pd.DataFrame]:
        first = 1
        for path, keys in self._keys.items():
            with explaining_damage(path, *_DAMAGE), self._parquet.ParquetFile(path) as file:
                for batch in file.iter_batches(rows):
                    chunk = batch.to_pandas(ignore_metadata=True, integer_object_nulls=True)
                    for key in keys.keys() - set(chunk.columns):
                        chunk[key] = keys[key]
                    if list(chunk.columns) != self._names:
                        chunk = chunk.reindex(columns=self._names)
                    chunk.index += first
                    first += len(chunk)
                    yield chunk.set_axis(range(chunk.shape[1]), axis=1)


def _keys(folders: tuple[str, ...]) -> dict[str, str]:
    pairs = (map(unquote, folder.split("=", 1)) for folder in folders)
    return {key: "" if value == _NO_KEY else value for key, value in pairs}
