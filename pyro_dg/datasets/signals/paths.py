"""Reading the signals that a path holds: recordings in tables, or arrays."""

from pathlib import Path

from pyro_dg.datasets.dataset import Dataset
from pyro_dg.datasets.settings import DataSettings
from pyro_dg.datasets.signals.arrays import read_array_files, read_signals
from pyro_dg.datasets.signals.recordings import read_recordings
from pyro_dg.datasets.storage.listing import File, Skipped
from pyro_dg.datasets.tables.formats import ARRAY_SUFFIXES, PLAIN_SUFFIXES, TABLE_SUFFIXES
from pyro_dg.errors import InputError

_NOTES = ("readme", "licen", "~$")


def read_signal_tables(
    root: Path, files: list[File], settings: DataSettings, skipped: list[Skipped]
) -> Dataset:
    files = keep_tables(root, files, skipped)
    if files[0].suffix in ARRAY_SUFFIXES:
        return read_signals(read_array_files(files, settings, strict=True), settings)
    return read_recordings(root, files, settings, skipped)


def keep_tables(root: Path, files: list[File], skipped: list[Skipped]) -> list[File]:
    """Tables if there are any, or else arrays, or else plain text, which might be notes."""
    tables = set(TABLE_SUFFIXES) - set(ARRAY_SUFFIXES)
    candidates = [file for file in files if not file.name.casefold().startswith(_NOTES)]
    for suffixes in (tables, ARRAY_SUFFIXES, PLAIN_SUFFIXES):
        if kept := [file for file in candidates if file.suffix in suffixes]:
            others = set(files) - set(kept)
            skipped += [Skipped(file.path, "not a recording") for file in files if file in others]
            return kept
    raise InputError(
        f"{root} holds no signals. Give tables with a row for each time step, an .npz file, or "
        "sound files."
    )
