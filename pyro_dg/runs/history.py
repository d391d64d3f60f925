"""The CSV files that grow as a run trains."""

import io
import os
import zlib
from collections.abc import Mapping
from typing import Any

from pyro_dg.runs.folder import DOMAIN_TERMS, EPOCHS, TRACE, RunFolder
from pyro_dg.runs.tensorboard import Board
from pyro_dg.safe_csv import write_rows

COLUMNS = {
    TRACE: ("phase", "epoch", "step", "site", "value", "weight"),
    DOMAIN_TERMS: ("phase", "epoch", "domain", "n", "site", "value"),
    EPOCHS: ("phase", "epoch", "warmth", "score"),
}
_BYTES_AT_ONCE = 2**20


class History:
    """Opens the files at the `lengths` of a checkpoint: rows written since then are dropped."""

    def __init__(
        self,
        folder: RunFolder,
        lengths: Mapping[str, int],
        sums: Mapping[str, int],
        tensorboard: bool = False,
    ):
        self.folder = folder
        self.lengths = {name: lengths.get(name, 0) for name in COLUMNS}
        self.sums = {name: self._checksum(name) for name in COLUMNS}
        for name, expected in sums.items():
            if self.sums[name] != expected:
                raise folder.damaged(name, "it has changed since the last checkpoint")
        self.board = Board(folder) if tensorboard else None
        self.pending: dict[str, list[tuple[Any, ...]]] = {name: [] for name in COLUMNS}
        for name, length in self.lengths.items():
            with folder.writing(name) as path:
                if length == 0:
                    self.add(name, *COLUMNS[name])
                    path.touch()
                os.truncate(path, length)
        self.flush()

    def add(self, name: str, *row: Any) -> None:
        self.pending[name].append(row)

    def flush(self, *, durably: bool = False) -> None:
        for name, rows in self.pending.items():
            text = io.StringIO(newline="")
            write_rows(text, rows)
            content = text.getvalue().encode(errors="replace")
            with self.folder.writing(name) as path:
                try:
                    with path.open("ab") as file:
                        file.write(content)
                        file.flush()
                        if durably:
                            os.fsync(file.fileno())
                except OSError:
                    os.truncate(path, self.lengths[name])  # leave no half row behind
                    raise
            self.lengths[name] += len(content)
            self.sums[name] = zlib.crc32(content, self.sums[name])
            rows.clear()
        if self.board:
            self.board.catch_up()

    def _checksum(self, name: str) -> int:
        """The CRC of the part of a file that the checkpoint covers."""
        checksum, left = 0, self.lengths[name]
        if left:
            with self.folder.reading(name) as path, path.open("rb") as file:
                while part := file.read(min(left, _BYTES_AT_ONCE)):
                    checksum, left = zlib.crc32(part, checksum), left - len(part)
        if left:
            raise self.folder.damaged(name, "it is shorter than at the last checkpoint")
        return checksum
