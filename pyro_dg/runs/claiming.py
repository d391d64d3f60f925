"""Claiming a folder for a run. A run that is there is replaced only by a whole one."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pyro_dg.errors import RunError, explain
from pyro_dg.runs.folder import CONFIG, FOLDS, METRICS, RunFolder
from pyro_dg.runs.swap import swap

REPLACEMENT = ".replacement"
"""The subfolder in which a run trains while the one that it will replace is still there."""
_COPY = ".copy"


@contextmanager
def for_training(folder: RunFolder, overwrite: bool) -> Iterator[RunFolder]:
    """Yields where to train. A run that stops or fails stays there, to be resumed or inspected."""
    with folder.locked():
        folder.require_free(overwrite)  # again, since another process may have been faster
        if not folder.holds_run:
            discard_folds(folder)
            yield folder
            return
        replacement = _emptied(folder, REPLACEMENT)
        yield replacement
        _put_in_place(replacement)


def to_resume(path: str | Path) -> RunFolder:
    """The run in `path`, or the one that was to replace it, unless only the former can go on."""
    folder = RunFolder(path)
    replacement = RunFolder(folder.path / REPLACEMENT)
    is_meant = replacement.has(CONFIG) and (folder.is_finished or not replacement.failure)
    return replacement if is_meant else folder


@contextmanager
def for_resuming(folder: RunFolder) -> Iterator[RunFolder]:
    with destination(folder).locked():
        yield folder
        if destination(folder) is not folder:
            _put_in_place(folder)


def destination(folder: RunFolder) -> RunFolder:
    """Where a run lies once it has finished."""
    return RunFolder(folder.path.parent) if folder.path.name == REPLACEMENT else folder


@contextmanager
def for_writing(folder: RunFolder, overwrite: bool) -> Iterator[RunFolder]:
    """Yields where to write a finished run's files. All of them reach `folder`, or none."""
    with folder.locked():
        folder.require_free(overwrite)
        try:
            yield (copy := _emptied(folder, _COPY))
            _put_in_place(copy)
        except (OSError, RunError) as error:
            cause = error if isinstance(error, OSError) else error.__cause__
            if not isinstance(cause, OSError | MemoryError):
                raise
            raise RunError(
                f"Nothing in {folder.path} was changed, since the run could not be written: "
                f"{explain(cause, '')}"
            ) from error
        finally:
            shutil.rmtree(folder.path / _COPY, ignore_errors=True)


def discard_folds(folder: RunFolder) -> None:
    shutil.rmtree(folder.path / FOLDS, ignore_errors=True)


def copy_files(files: Iterable[Path], folder: RunFolder) -> None:
    for path in files:
        shutil.copyfile(path, folder.path / path.name)


def _emptied(folder: RunFolder, name: str) -> RunFolder:
    for left_over in (REPLACEMENT, _COPY):
        shutil.rmtree(folder.path / left_over, ignore_errors=True)
    with folder.writing(name) as path:
        path.mkdir()
    return RunFolder(path)


def _put_in_place(new: RunFolder) -> None:
    folder = RunFolder(new.path.parent)
    old = folder.replaced() if folder.holds_run else []
    emptied = [path for path in old if path.is_dir()]
    with new.writing(METRICS):
        swap(folder.path, [path for path in old if path not in emptied], new.path, METRICS)
    discard_folds(folder)
    for path in emptied:
        with suppress(OSError):  # it holds files of the user's, or of the new run
            path.rmdir()
