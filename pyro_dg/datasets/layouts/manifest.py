"""A table that lists files, with their labels, domains, groups and splits."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pyro_dg.console import log
from pyro_dg.datasets.labels.finding import roles_of
from pyro_dg.datasets.layouts import locating
from pyro_dg.datasets.layouts.records import Record
from pyro_dg.datasets.reader import Collected
from pyro_dg.datasets.storage.listing import File
from pyro_dg.datasets.tables.columns import TableSchema, loose
from pyro_dg.datasets.tables.files import TableSource, open_table
from pyro_dg.datasets.tables.files.numbers import number_columns
from pyro_dg.datasets.tables.files.table import Table
from pyro_dg.datasets.tables.formats import ARRAY_SUFFIXES
from pyro_dg.datasets.tables.names import one_spelling
from pyro_dg.datasets.tables.roles import RoleReader
from pyro_dg.errors import InputError, quoted

_MOST_NUMBERS_IN_A_MANIFEST = 31
"""A manifest may note an age or a size. With more numbers than this, they are the data."""
_FILE_ID = re.compile(r"(image|img|photo|scan|isic|file|audio|sound|clip)(id|name)|fname")
_MOST_ENTRIES_FOR_A_SAMPLE = 300_000


def is_manifest(source: TableSource, schema: TableSchema, *, quiet: bool = True) -> bool:
    """Whether a table lists files, rather than holding features."""
    if isinstance(source, Path) and (source.is_dir() or source.suffix.lower() in ARRAY_SUFFIXES):
        return False
    if schema.feature_columns or schema.path_column:
        return not schema.feature_columns
    table = open_table(source, schema)
    roles = _with_path(table, table.columns.likely_roles())
    ids = set() if quiet else _named_like_ids(table, roles)
    if "path" not in roles and not ids:
        return False
    if len(number_columns(table, table.columns.candidates(roles))) > _MOST_NUMBERS_IN_A_MANIFEST:
        return False
    if "path" not in roles:
        name = table.columns.names[min(ids)]
        log.warning(
            "The column %r of %s seems to name files, but under half of them are found, so the "
            "table is read as features. Spell the ids as the files are named, with any leading "
            "zeros, remove rows without a file, or give --set path_root=FOLDER. If features are "
            "meant, use --set ignore_columns=%s.",
            *(name, table.columns.path, quoted(name)),
        )
    return "path" in roles


def first_file(source: TableSource, schema: TableSchema) -> Path | None:
    """One of the files that a manifest lists, to tell their kind."""
    table = open_table(source, schema)
    if (column := _with_path(table, table.columns.likely_roles()).get("path")) is None:
        return None
    cells = table.samples[column]
    if cells and locating.MEDIA_NAME.search(cells[0]):
        return Path(cells[0])
    return next((files[0] for files in _files_of_sample(table, column) or () if files), None)


def _lasting_root(source: TableSource, schema: TableSchema) -> str | None:
    """`path_root`, spelt so that a run finds it from any working folder."""
    root = schema.path_root
    if not root or (isinstance(source, Path) and (source.parent / root).is_dir()):
        return root
    return str(locating.as_written(root, Path.cwd()))


def read_manifest(source: TableSource, schema: TableSchema) -> Collected:
    """A record for each row."""
    settled = {"path_root": _lasting_root(source, schema)}
    table = open_table(source, schema.updated(**settled))
    table.note_reading()
    path = table.columns.path
    roles = _with_path(table, roles_of(table))
    if "path" not in roles:
        raise table.columns.missing("path")
    role_reader = RoleReader(table, roles)
    rows: list[tuple[Any, ...]] = []
    for chunk in table.chunks():
        cells = role_reader.cells(chunk)
        columns = (cells.get(role, [""] * len(chunk)) for role in ("path", *Record._fields[1:]))
        for line, row in zip(chunk.index, zip(*columns, strict=True), strict=True):
            if not row[0]:
                where = table.place(line)
                raise InputError(f"{where}: the path is empty. Fill it in, or remove the row.")
            rows.append(row)
    table.note_total()
    if not rows:
        raise InputError(f"{path} has no rows below its header. Add a row for each image.")
    written, labels, domains, groups, splits = zip(*rows, strict=True)
    files = _files(table, written, table.columns.names[roles["path"]])
    if not schema.path_column and roles["path"] in _masks(table):
        log.warning(
            "The column %r of %s seems to list masks, but no other names files that are found, "
            "so it is read. Choose the column with --set path_column=NAME.",
            *(table.columns.names[roles["path"]], path),
        )
    if not schema.has_optional_roles:
        _warn_of_flaws(path, roles, files)
    names = map(one_spelling, (labels, domains, groups), ("class", "domain", "group"), [schema] * 3)
    records = [Record(*row) for row in zip(map(File.at, files), *names, splits, strict=True)]
    label = table.columns.names[roles["label"]] if "label" in roles else None
    return Collected(records, label_column=label, settled=settled, layout=table.layout(roles))


def _warn_of_flaws(path: Path | str, roles: dict[str, int], files: list[Path]) -> None:
    if "label" not in roles:
        log.warning("%s has no label column. Choose one with --set label_column=NAME.", path)
    if repeated := [file for file, uses in Counter(files).items() if uses > 1]:
        log.warning(
            "%s lists %d of its images more than once, such as %s. Each row counts as an example.",
            *(path, len(repeated), repeated[0]),
        )


def _folder(table: Table) -> Path:
    """Where relative paths start."""
    path, root = table.columns.path, table.columns.schema.path_root
    folder = path.parent if isinstance(path, Path) else Path()
    if not root:
        return folder
    places = (locating.as_written(root, base) for base in (folder, Path()))
    if found := next((place for place in places if place.is_dir()), None):
        return found
    raise InputError(f"There is no folder {root} for the files of {path}. Correct path_root.")


def _files(table: Table, cells: Sequence[str], column: str) -> list[Path]:
    path, folder = table.columns.path, _folder(table)
    files = [locating.as_written(cell, folder) for cell in cells]
    if any(map(os.path.isfile, files)):
        return files
    found = locating.search(cells, folder, is_given=bool(table.columns.schema.path_root))
    if found is None:
        raise InputError(
            f"None of the images in {path} exists; the first is {files[0]}. Say where they lie "
            "with --set path_root=FOLDER. If the table itself holds the features, use "
            f"--set ignore_columns={quoted(column)}."
        )
    files = [locating.the_only(*pair, folder) for pair in zip(cells, found, strict=True)]
    row = next(row for row, some in enumerate(found) if some)
    log.info("The column %r of %s names files: %s is %s.", column, path, cells[row], files[row])
    return files


def _files_of_sample(table: Table, column: int) -> list[list[Path]] | None:
    """The files that the first cells of a column may mean."""
    return locating.search(
        table.samples[column],
        _folder(table),
        is_given=bool(table.columns.schema.path_root),
        most_entries=_MOST_ENTRIES_FOR_A_SAMPLE,
    )


def _masks(table: Table) -> set[int]:
    columns = table.columns
    return {i for i, name in enumerate(columns.names) if columns.schema.is_mask_column(name)}


def _free(table: Table, roles: dict[str, int]) -> set[int]:
    return set(range(len(table.columns.names))) - table.columns.ignored - set(roles.values())


def _named_like_ids(table: Table, roles: dict[str, int]) -> set[int]:
    return {c for c in _free(table, roles) if _FILE_ID.fullmatch(loose(table.columns.names[c]))}


def _ids_of_files(table: Table, roles: dict[str, int]) -> set[int]:
    """Columns of ids that name files. Beside features, only one such as image_id is tried."""
    columns = table.columns
    if not (isinstance(columns.path, Path) or columns.schema.path_root):
        return set()
    free, ids = _free(table, roles), _named_like_ids(table, roles)
    unique = {c for c in free if 0 < len(set(table.samples[c])) == len(table.samples[c])}
    others = columns.candidates(roles)
    has_features = set(others) - unique or number_columns(table, others)
    if not ids and (columns.schema.path_root or not has_features):
        ids = unique
    return {column for column in ids if _files_of_sample(table, column)}


def _with_path(table: Table, roles: dict[str, int]) -> dict[str, int]:
    """Paths under any name are known by their endings, or by their files."""
    if "path" in roles:
        return roles
    if any(map(locating.MEDIA_NAME.search, table.columns.names)):
        raise InputError(
            f"{table.columns.path} has no header. Add a first row such as: path,label,domain"
        )
    found = {
        i for i, cells in enumerate(table.samples) if cells and locating.MEDIA_NAME.search(cells[0])
    }
    found -= table.columns.ignored
    masks = _masks(table)
    if not found - masks:
        found |= _ids_of_files(table, roles)
    found = found - masks or found
    if len(found) > 1:
        raise table.columns.ambiguous("path", found)
    return roles | {"path": found.pop()} if found else roles
