"""What the cache keeps for each sentence encoder: where it lies, and each text's features."""

import hashlib
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np

from pyro_dg.console import log
from pyro_dg.datasets.storage.cache import cache_dir

_VERSION = 1
"""Of how a text becomes features. Raise it with any change to that."""
_PATIENCE_SECONDS = 60


class Features:
    """They are kept under digests, and the texts themselves never are."""

    def __init__(self, encoder: str, prefix: str):
        self.path, self.prefix = _place(encoder, f"{_VERSION}.sqlite"), prefix
        self.has_failed = False

    def read(self, texts: Iterable[str]) -> dict[str, np.ndarray]:
        found = {}
        with self._if_possible(), closing(self._open()) as table:
            for text in set(texts):
                query = "SELECT features FROM texts WHERE digest = ?"
                for (features,) in table.execute(query, [self._key(text)]):
                    found[text] = np.frombuffer(features, "<f4")
        return found

    def write(self, features: dict[str, np.ndarray]) -> None:
        rows = ((self._key(text), own.astype("<f4").tobytes()) for text, own in features.items())
        with self._if_possible(), closing(self._open()) as table, table:
            table.executemany("INSERT OR IGNORE INTO texts VALUES (?, ?)", rows)

    def _key(self, text: str) -> bytes:
        return hashlib.sha256(f"{self.prefix}\0{text}".encode()).digest()

    def _open(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        table = sqlite3.connect(self.path, _PATIENCE_SECONDS)
        table.execute("CREATE TABLE IF NOT EXISTS texts (digest PRIMARY KEY, features)")
        return table

    @contextmanager
    def _if_possible(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            if not self.has_failed:
                log.warning(
                    f"The cache {self.path} cannot be used ({error}). Delete that file, or set "
                    "PYRO_DG_CACHE to another folder. Going on without it."
                )
            self.has_failed = True


def note_folder(encoder: str, folder: Path) -> None:
    """An export or a pickle names no path, yet finds its encoder on the machine that made it."""
    with suppress(OSError):
        (note := _place(encoder, "folder")).parent.mkdir(parents=True, exist_ok=True)
        if folder_of(encoder) != folder:
            note.write_bytes(os.fsencode(folder))


def folder_of(encoder: str) -> Path | None:
    with suppress(OSError):
        folder = Path(os.fsdecode(_place(encoder, "folder").read_bytes()))
        return folder if folder.is_absolute() and folder.is_dir() else None
    return None


def _place(encoder: str, ending: str) -> Path:
    return cache_dir() / "texts" / f"{encoder}.{ending}"
