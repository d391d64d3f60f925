"""The forms that data comes in. Training and prediction both open theirs here."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.items import Items
from pyro_dg.datasets.storage.listing import File, Skipped, list_files
from pyro_dg.datasets.tables.formats import PLAIN_SUFFIXES, TABLE_SUFFIXES
from pyro_dg.errors import InputError

_FORMS = (
    "Give a folder or zip of class/file or domain/class/file, "
    "or a table of images, texts or features (.csv, .tsv, .xlsx, .parquet, .npz, .mat)."
)


class Place:
    """A file, a folder or a zip. It is listed once, however many readers look at it."""

    def __init__(self, path: str | os.PathLike):
        expanded = os.path.expanduser(path)  # noqa: PTH111 (Path's raises on ~1.png)
        if not os.path.exists(expanded):  # noqa: PTH110 (never raises)
            raise InputError(f"There is no file or folder {os.fspath(path)!r}. Check the path.")
        self.path = Path(expanded)
        self.skipped: list[Skipped] = []

    @cached_property
    def files(self) -> list[File]:
        return list_files(self.path, self.skipped)

    @property
    def is_table(self) -> bool:
        return is_table(self.path, TABLE_SUFFIXES + PLAIN_SUFFIXES)

    @property
    def tables(self) -> list[Path]:
        """Those that lie right in the folder."""
        on_top = (Path(file.path) for file in self.files if not (file.folders or file.entry))
        return list(filter(is_table, on_top))

    def unreadable(self) -> InputError:
        """The error for a place that holds no data set."""
        plain = [file for file in self.files if file.suffix in PLAIN_SUFFIXES]
        # A few plain files among others are more likely notes.
        suffixes = TABLE_SUFFIXES + PLAIN_SUFFIXES * (2 * len(plain) > len(self.files))
        if table := next((file for file in self.files if file.suffix in suffixes), None):
            cure = "Unpack the zip and give" if table.entry else "Give"
            return InputError(
                f"{self.path} holds no images. {cure} the table {table.path}, or its folder. "
                "If its rows are the time steps of a recording, use --set kind=signal."
            )
        return InputError(f"{self.path} is not a data set that can be read. {_FORMS}")


@dataclass(frozen=True)
class Values:
    """Anything else, such as an array, a list of images or a dict."""

    values: Any


Source: TypeAlias = Place | pd.DataFrame | Examples | Items
"""What a data set may be. Inputs to predict may also be several places, or bare values."""


def open_inputs(data: Any) -> Source | list[Place] | Values:
    if isinstance(data, Examples | pd.DataFrame):
        return data
    if isinstance(data, str | os.PathLike):
        return Place(data)
    from pyro_dg.datasets.torch_data import as_items  # late, since files and frames need no torch

    if items := as_items(data):
        return items
    data = list(data) if isinstance(data, Iterator) else data
    are_listed = isinstance(data, list | tuple) and data
    if are_listed and all(isinstance(item, str | os.PathLike) for item in data):
        return [Place(item) for item in data]
    return Values(data)


def open_source(data: Any) -> Source:
    if isinstance(source := open_inputs(data), list | Values):
        raise InputError(
            f"Cannot read data from a {type(data).__name__}. Give a name, a path, a DataFrame, a "
            "torch Dataset (not its DataLoader), or from_arrays(x, y, domains)."
        )
    return source


def table_in(source: Source) -> Path | pd.DataFrame | None:
    """What `open_table` takes, if the source is a single table."""
    if isinstance(source, Place):
        return source.path if source.is_table else None
    return source if isinstance(source, pd.DataFrame) else None


def is_table(path: Path, suffixes: tuple[str, ...] = TABLE_SUFFIXES) -> bool:
    return path.suffix.lower() in suffixes and not path.is_dir()
