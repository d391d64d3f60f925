"""Exchanging the files of a run for those of another, so that a kill leaves one of them whole.

The folder itself stays, since it may hold the user's files, or be a mount point. The old files are
moved aside, one rename commits the exchange, and the new files are moved in. Whoever finds it
unfinished undoes it if it was not committed, and completes it if it was.
"""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

_OUTGOING, _INCOMING = ".outgoing", ".incoming"


def swap(folder: Path, old: Iterable[Path], new: Path, last: str) -> None:
    """`new` is a subfolder. The file `last` marks a run as whole, and so moves in last."""
    try:
        (folder / _OUTGOING).mkdir()
        for path in sorted(old, key=lambda path: path != folder / last):
            _move(path, folder / _OUTGOING / path.relative_to(folder))
        new.rename(folder / _INCOMING)
    finally:
        settle(folder, last)


def is_unsettled(folder: Path) -> bool:
    return any(_is_folder(f"{folder}/{name}") for name in (_INCOMING, _OUTGOING))


def settle(folder: Path, last: str) -> None:
    """Only under the folder's lock."""
    source = folder / (_INCOMING if _is_folder(folder / _INCOMING) else _OUTGOING)
    if not _is_folder(source):
        return
    for path in sorted(source.rglob("*"), key=lambda path: path == source / last):
        target = folder / path.relative_to(source)
        # Anyone may have written the folder, so no link leads a file out of it.
        if not _is_folder(path) and target.parent.resolve().is_relative_to(folder.resolve()):
            _move(path, target)
    for name in (_OUTGOING, _INCOMING):  # in this order, or the old files would come back
        if _is_folder(folder / name):
            shutil.rmtree(folder / name)


def _is_folder(path: str | Path) -> bool:
    # Each call of `predict` asks, and making a Path takes longer than the answer.
    return os.path.isdir(path) and not os.path.islink(path)  # noqa: PTH112, PTH114


def _move(path: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    path.replace(target)
