"""A table that lists files, with their labels, domains, groups and splits."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pyro_dg.console import log
from pyro_dg.datasets.grouping.finding import with_groups_of_files
from pyro_dg.datasets.grouping.reading import identifier_roles
from pyro_dg.datasets.labels.finding import roles_of
from pyro_dg.datasets.layouts import locating
from pyro_dg.datasets.layouts.path_column import (
    files_of_sample,
    folder_of,
    named_like_ids,
    refuse_ids_without_files,
    with_path,
)
from pyro_dg.datasets.layouts.records import Record
from pyro_dg.datasets.reader import Collected
from pyro_dg.datasets.storage.listing import File
from pyro_dg.datasets.tables.columns import TableSchema
from pyro_dg.datasets.tables.files import TableSource, open_table
from pyro_dg.datasets.tables.files.numbers import number_columns
from pyro_dg.datasets.tables.files.table import Table
from pyro_dg.datasets.tables.formats import ARRAY_SUFFIXES
from pyro_dg.datasets.tables.names import one_spelling
from pyro_dg.datasets.tables.roles import RoleReader
from pyro_dg.errors import InputError, quoted

_MOST_NUMBERS_IN_A_MANIFEST = 31
"""A manifest may note an age or a size. With more numbers than this, they are the data."""


def is_manifest(source: TableSource, schema: TableSchema, *, to_train: bool = False) -> bool:
    """Whether a table lists files, rather than holding features."""
    if isinstance(source, Path) and (source.is_dir() or source.suffix.lower() in ARRAY_SUFFIXES):
        return False
    if schema.feature_columns or schema.path_column:
        return not schema.feature_columns
    table = open_table(source, schema)
    roles = with_path(table, table.columns.likely_roles())
    if "path" not in roles and not (to_train and named_like_ids(table, roles)):
        return False
    if len(number_columns(table, table.columns.candidates(roles))) > _MOST_NUMBERS_IN_A_MANIFEST:
        return False
    if to_train:
        refuse_ids_without_files(table, roles)
    return "path" in roles


def first_file(source: TableSource, schema: TableSchema) -> Path | None:
    """One of the files that a manifest lists, to tell their kind."""
    table = open_table(source, schema)
    if (column := with_path(table, table.columns.likely_roles()).get("path")) is None:
        return None
    cells = table.samples[column]
    if cells and locating.MEDIA_NAME.search(cells[0]):
        return Path(cells[0])
    return next((files[0] for files in files_of_sample(table, column) or () if files), None)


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
    roles = with_path(table, roles_of(table))
    if "path" not in roles:
        raise table.columns.missing("path")
    role_reader = RoleReader(table, roles | identifier_roles(table, roles))
    rows: list[tuple[Any, ...]] = []
    all_cells = []
    for chunk in table.chunks():
        all_cells.append(cells := role_reader.cells(chunk))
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
    if "label" not in roles and not schema.has_optional_roles:
        log.warning("%s has no label column. Choose one with --set label_column=NAME.", path)
    names = map(one_spelling, (labels, domains, groups), ("class", "domain", "group"), [schema] * 3)
    records = [Record(*row) for row in zip(map(File.at, files), *names, splits, strict=True)]
    if schema.is_draft and not schema.labels_as_written:
        _require_one_label_each(records)
    label = table.columns.names[roles["label"]] if "label" in roles else None
    collected = Collected(records, label_column=label, settled=settled, layout=table.layout(roles))
    return with_groups_of_files(collected, all_cells, schema)


def _require_one_label_each(records: Sequence[Record]) -> None:
    """A table of findings has a row for each, and so several for one file."""
    labels: dict[str, str] = {}
    for file, label, *_ in records:
        if label and labels.setdefault(file.path, label) != label:
            raise InputError(
                f"{file.path} is listed both as {labels[file.path]!r} and as {label!r}, but an "
                "example has one label. Keep one row for each file. If each row is meant as an "
                "example, use --set labels_as_written=true, and for numbers --set outcome=number."
            )


def _files(table: Table, cells: Sequence[str], column: str) -> list[Path]:
    path, folder = table.columns.path, folder_of(table)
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
