"""A table that lists image files, with their labels, domains, groups and splits."""

import os
import re
import unicodedata
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from pyro_dg.console import log
from pyro_dg.datasets.tables.features.in_tables import candidates
from pyro_dg.datasets.tables.files import Source, open_table
from pyro_dg.datasets.tables.files.numbers import number_columns
from pyro_dg.datasets.tables.files.table import Table
from pyro_dg.datasets.tables.formats import ARRAY_SUFFIXES
from pyro_dg.datasets.tables.names import known_labels, one_spelling
from pyro_dg.datasets.tables.roles import RoleReader
from pyro_dg.datasets.tables.settings import TableSettings
from pyro_dg.errors import InputError

_IMAGE_NAME = re.compile(
    r"\.(png|jpe?g|tiff?|bmp|gif|webp|dcm|wav|flac|ogg|opus|mp3|aiff?)$", re.IGNORECASE
)
_MOST_NUMBERS_IN_A_MANIFEST = 31
"""A manifest may note an age or a size. With more numbers than this, they are the data."""


class ManifestRow(NamedTuple):
    """One image. Whatever is not known is ""."""

    path: Path
    label: str
    domain: str
    group: str
    split: str


def is_manifest(source: Source, settings: TableSettings) -> bool:
    """Whether a table lists files, rather than holding features."""
    if isinstance(source, Path) and (source.is_dir() or source.suffix.lower() in ARRAY_SUFFIXES):
        return False
    if settings.feature_columns or settings.path_column:
        return not settings.feature_columns
    table = open_table(source, settings)
    roles = _roles(table, strict=False)
    if "path" not in roles:
        return False
    numbers = number_columns(table, candidates(table.columns, roles))
    return len(numbers) <= _MOST_NUMBERS_IN_A_MANIFEST


def label_column(source: Source, settings: TableSettings) -> str | None:
    columns = open_table(source, settings).columns
    roles = columns.roles(strict=False)
    return columns.names[roles["label"]] if "label" in roles else None


def read_manifest(
    source: Source, settings: TableSettings, *, labelled: bool = True
) -> list[ManifestRow]:
    """Read a manifest. Unless `labelled`, columns that the settings name may be absent."""
    table = open_table(source, settings)
    table.note_reading()
    path, folder = table.columns.path, source.parent if isinstance(source, Path) else Path()
    roles = _roles(table, strict=labelled)
    if "path" not in roles:
        raise table.columns.missing("path")
    role_reader = RoleReader(table, roles, strict=labelled)
    rows: list[tuple[Any, ...]] = []
    for chunk in table.chunks():
        cells = role_reader.cells(chunk)
        columns = (cells.get(role, [""] * len(chunk)) for role in ManifestRow._fields)
        for line, row in zip(chunk.index, zip(*columns, strict=True), strict=True):
            if not row[0]:
                where = table.place(line)
                raise InputError(f"{where}: the path is empty. Fill it in, or remove the row.")
            rows.append((_resolve(row[0], folder), *row[1:]))
    table.note_total()
    if not rows:
        raise InputError(f"{path} has no rows below its header. Add a row for each image.")
    files, labels, domains, groups, splits = zip(*rows, strict=True)
    if not any(map(os.path.exists, files)):
        raise InputError(
            f"None of the images in {path} exists; the first is {files[0]}. Write paths relative "
            "to the table's folder. If the table itself holds the features, use "
            f"--set ignore_columns={table.columns.names[roles['path']]}."
        )
    if labelled and "label" not in roles:
        log.warning("%s has no label column. Choose one with --set label_column=NAME.", path)
    if labelled and (repeated := [file for file, uses in Counter(files).items() if uses > 1]):
        log.warning(
            "%s lists %d of its images more than once, such as %s. Each row counts as an example.",
            *(path, len(repeated), repeated[0]),
        )
    known = known_labels(labels, settings) if labelled else labels
    names = map(one_spelling, (known, domains, groups), ("class", "domain", "group"))
    return [ManifestRow(*row) for row in zip(files, *names, splits, strict=True)]


def _roles(table: Table, *, strict: bool) -> dict[str, int]:
    """The columns' roles. Paths under any name are known by their endings."""
    roles = table.columns.roles(strict=strict)
    if "path" in roles:
        return roles
    if any(map(_IMAGE_NAME.search, table.columns.names)):
        raise InputError(
            f"{table.columns.path} has no header. Add a first row such as: path,label,domain"
        )
    found = {i for i, cells in enumerate(table.samples) if cells and _IMAGE_NAME.search(cells[0])}
    found -= table.columns.ignored
    if len(found) > 1:
        raise table.columns.ambiguous("path", found)
    return roles | {"path": found.pop()} if found else roles


def _resolve(cell: str, folder: Path) -> Path:
    """The file that a cell means, though it was written on another system."""
    name = os.path.expanduser(cell.replace("\\", "/"))  # noqa: PTH111 (Path's raises on ~1.png)
    if not name.isascii():  # macOS decomposes the accents in file names
        spellings = (name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD")))
        name = next((s for s in spellings if os.path.exists(folder / s)), name)  # noqa: PTH110
    return folder / name
