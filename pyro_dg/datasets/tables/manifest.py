"""A table that lists image files, with their labels, domains, groups and splits."""

import os
import re
import unicodedata
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from pyro_dg.console import log
from pyro_dg.datasets.tables.formats import ARRAY_SUFFIXES
from pyro_dg.datasets.tables.names import one_spelling, split_name
from pyro_dg.datasets.tables.settings import TableSettings
from pyro_dg.datasets.tables.text import TextTable, clean, open_table
from pyro_dg.datasets.tables.text_features import numeric_columns
from pyro_dg.errors import InputError

_IMAGE_NAME = re.compile(r"\.(png|jpe?g|tiff?|bmp|gif|webp|dcm)$", re.IGNORECASE)
_MOST_NUMBERS_IN_A_MANIFEST = 31
"""A manifest may note an age or a size. With more numbers than this, they are the data."""


class ManifestRow(NamedTuple):
    """One image. Whatever is not known is ""."""

    path: Path
    label: str
    domain: str
    group: str
    split: str


def is_manifest(path: Path, settings: TableSettings) -> bool:
    """Whether a table lists images, rather than holding features."""
    if path.is_dir() or path.suffix.lower() in ARRAY_SUFFIXES or settings.feature_columns:
        return False
    if settings.path_column:
        return True
    table = open_table(path, settings)
    roles = _roles(table, strict=False)
    return "path" in roles and len(numeric_columns(table, roles)) <= _MOST_NUMBERS_IN_A_MANIFEST


def read_manifest(
    path: Path, settings: TableSettings, *, labelled: bool = True
) -> list[ManifestRow]:
    """Read a manifest. Unless `labelled`, columns that the settings name may be absent."""
    table = open_table(path, settings)
    table.note_encoding()
    roles = _roles(table, strict=labelled)
    if "path" not in roles:
        raise table.columns.missing("path")
    rows = []
    for line, cells in table.rows():
        where = f"{path}, line {line}"
        file, label, domain, group, split = (
            clean(cells[roles[role]]) if role in roles else "" for role in ManifestRow._fields
        )
        if not file:
            raise InputError(f"{where}: the path is empty. Fill it in, or remove the row.")
        rows.append((_resolve(file, path.parent), label, domain, group, split_name(split, where)))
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
    names = map(one_spelling, (labels, domains, groups), ("class", "domain", "group"))
    return [ManifestRow(*row) for row in zip(files, *names, splits, strict=True)]


def _roles(table: TextTable, *, strict: bool) -> dict[str, int]:
    """The columns' roles. Paths under any name are known by their endings."""
    roles = table.columns.roles(strict=strict)
    if "path" in roles:
        return roles
    if any(map(_IMAGE_NAME.search, table.columns.names)):
        raise InputError(f"{table.path} has no header. Add a first row such as: path,label,domain")
    _, cells = next(table.rows(), (0, []))
    found = {i for i, cell in enumerate(cells) if _IMAGE_NAME.search(clean(cell))}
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
