"""The kinds of table file that are read."""

from pathlib import Path

from pyro_dg.datasets.examples import natural_order
from pyro_dg.errors import InputError

TEXT_SUFFIXES = (".csv", ".tsv")
ARRAY_SUFFIXES = (".npz", ".mat")
SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
TABLE_SUFFIXES = TEXT_SUFFIXES + ARRAY_SUFFIXES + SPREADSHEET_SUFFIXES + PARQUET_SUFFIXES
PLAIN_SUFFIXES = (".txt", ".dat", ".data", ".tab")
"""Endings of a table where the file itself is given. Among other files, it may be anything."""

_SPREADSHEET_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def first_bytes(path: Path, count: int) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(count)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def partitions_in(folder: Path) -> list[Path]:
    """The Parquet files in folders such as site=Oslo/year=2024, by Hive's convention."""
    files = []
    for entry in sorted(folder.iterdir(), key=lambda entry: natural_order(entry.name)):
        if entry.is_dir() and "=" in entry.name and not entry.name.startswith("."):
            own = (file for file in sorted(entry.iterdir()) if _is_part(file))
            files += [*own, *partitions_in(entry)]
    return files


def _is_part(path: Path) -> bool:
    """Hive gives its files no ending."""
    if path.name.startswith((".", "_")) or not path.is_file():
        return False
    return path.suffix.lower() in PARQUET_SUFFIXES or first_bytes(path, 4) == b"PAR1"


def is_workbook(path: Path) -> bool:
    """Whether a file is a workbook, even one that was merely renamed to .csv."""
    is_renamed = first_bytes(path, 4) in _SPREADSHEET_STARTS
    return is_renamed or path.suffix.lower() in SPREADSHEET_SUFFIXES
