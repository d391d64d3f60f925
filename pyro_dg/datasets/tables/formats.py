"""The kinds of table file that are read, and advice on those that are not."""

from pathlib import Path

from pyro_dg.errors import InputError

TEXT_SUFFIXES = (".csv", ".tsv")
ARRAY_SUFFIXES = (".npz", ".mat")
SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
TABLE_SUFFIXES = TEXT_SUFFIXES + ARRAY_SUFFIXES + SPREADSHEET_SUFFIXES
"""Spreadsheets are listed so that they reach the readers, which say how to convert them."""

_SPREADSHEET_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def first_bytes(path: Path, count: int) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(count)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def is_workbook(path: Path) -> bool:
    """Even one that was merely renamed to .csv."""
    return (
        first_bytes(path, 4) in _SPREADSHEET_STARTS or path.suffix.lower() in SPREADSHEET_SUFFIXES
    )


def refuse_spreadsheet(path: Path) -> None:
    """Stop at a workbook, even one that was merely renamed to .csv."""
    if path.suffix.lower() in SPREADSHEET_SUFFIXES or first_bytes(path, 4) in _SPREADSHEET_STARTS:
        raise InputError(
            f"{path} is a spreadsheet, not a text table. "
            "Save the sheet as CSV (in Excel: Save As, CSV UTF-8) and give that file."
        )
