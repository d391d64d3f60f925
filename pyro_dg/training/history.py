"""The CSV files that grow as a run trains."""

import os
from collections.abc import Mapping
from typing import Any

from pyro_dg.sheets import write_rows
from pyro_dg.training.folder import DOMAIN_TERMS, EPOCHS, TRACE, RunFolder
from pyro_dg.training.tensorboard import Board

COLUMNS = {
    TRACE: ("phase", "epoch", "step", "site", "value", "weight"),
    DOMAIN_TERMS: ("phase", "epoch", "domain", "n", "site", "value"),
    EPOCHS: ("phase", "epoch", "warmth", "score"),
}


class History:
    """Opens the files at the `lengths` of a checkpoint: rows written since then are dropped."""

    def __init__(self, folder: RunFolder, lengths: Mapping[str, int], tensorboard: bool = False):
        self.folder = folder
        self.board = Board(folder) if tensorboard else None
        self.lengths = {name: lengths.get(name, 0) for name in COLUMNS}
        self.pending: dict[str, list[tuple[Any, ...]]] = {name: [] for name in COLUMNS}
        for name, length in self.lengths.items():
            with folder.writing(name) as path:
                if length == 0:
                    self.add(name, *COLUMNS[name])
                    path.touch()
                elif not path.is_file() or path.stat().st_size < length:
                    raise folder.damaged(name, "it is shorter than at the last checkpoint")
                os.truncate(path, length)
        self.flush()

    def add(self, name: str, *row: Any) -> None:
        self.pending[name].append(row)

    def flush(self, *, durably: bool = False) -> None:
        for name, rows in self.pending.items():
            with self.folder.writing(name) as path:
                try:
                    with path.open("a", newline="", encoding="utf-8", errors="replace") as file:
                        write_rows(file, rows)
                        file.flush()
                        if durably:
                            os.fsync(file.fileno())
                except OSError:
                    os.truncate(path, self.lengths[name])  # leave no half row behind
                    raise
                self.lengths[name] = path.stat().st_size
            rows.clear()
        if self.board:
            self.board.catch_up()
