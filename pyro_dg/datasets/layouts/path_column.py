"""Which column of a table names files, by their paths or by ids."""

import re
from pathlib import Path

from pyro_dg.datasets.layouts import locating
from pyro_dg.datasets.tables.columns import loose
from pyro_dg.datasets.tables.files.numbers import number_columns
from pyro_dg.datasets.tables.files.table import Table
from pyro_dg.errors import InputError, quoted

_FILE_ID = re.compile(
    r"(image|img|photo|foto|picture|pic|bild|imagen|scan|xray|isic|file|audio|sound|clip)"
    r"(id|name|no|nr|num|number|index|idx)|fname"
)
_FRACTION = re.compile(r"[.,]\d*[1-9]")
_MOST_ENTRIES_FOR_A_SAMPLE = 300_000


def refuse_ids_without_files(table: Table, roles: dict[str, int]) -> None:
    """A table that is meant to list files must not train on its other columns, or on masks."""
    columns = table.columns
    ids = named_like_ids(table, roles)
    if "path" in roles:
        if roles["path"] not in _masks(table) or not (ids := ids or _unique(table, roles)):
            return
        masks = columns.names[roles["path"]]
        other = f"If the masks in {masks!r} are the inputs, use --set path_column={quoted(masks)}."
    elif ids and not _holds_features(table, roles, min(ids)):
        name = quoted(columns.names[min(ids)])
        other = f"If the other columns are the inputs, use --set ignore_columns={name}."
    else:
        return
    raise InputError(
        f"The column {columns.names[min(ids)]!r} of {columns.path} seems to name files, but under "
        "half of them are found. Spell the ids as the files are named, remove rows without a "
        f"file, or say where they lie with --set path_root=FOLDER. {other}"
    )


def _holds_features(table: Table, roles: dict[str, int], ids: int) -> bool:
    """As measurements of images do, that have no images beside them."""
    columns = table.columns
    numbers = number_columns(table, columns.candidates(roles))
    if not any(_FRACTION.search(cell) for column in numbers for cell in table.samples[column]):
        return False
    if columns.schema.path_root:
        return False
    half = len(set(table.samples[ids])) // 2 + 1
    return not (isinstance(columns.path, Path) and locating.holds_media(folder_of(table), half))


def folder_of(table: Table) -> Path:
    """Where relative paths start."""
    path, root = table.columns.path, table.columns.schema.path_root
    folder = path.parent if isinstance(path, Path) else Path()
    if not root:
        return folder
    places = (locating.as_written(root, base) for base in (folder, Path()))
    if found := next((place for place in places if place.is_dir()), None):
        return found
    raise InputError(f"There is no folder {root} for the files of {path}. Correct path_root.")


def files_of_sample(table: Table, column: int) -> list[list[Path]] | None:
    """The files that the first cells of a column may mean."""
    return locating.search(
        table.samples[column],
        folder_of(table),
        is_given=bool(table.columns.schema.path_root),
        most_entries=_MOST_ENTRIES_FOR_A_SAMPLE,
    )


def _masks(table: Table) -> set[int]:
    columns = table.columns
    return {i for i, name in enumerate(columns.names) if columns.schema.is_mask_column(name)}


def _free(table: Table, roles: dict[str, int]) -> set[int]:
    return set(range(len(table.columns.names))) - table.columns.ignored - set(roles.values())


def _unique(table: Table, roles: dict[str, int]) -> set[int]:
    samples = table.samples
    return {c for c in _free(table, roles) if 0 < len(set(samples[c])) == len(samples[c])}


def named_like_ids(table: Table, roles: dict[str, int]) -> set[int]:
    return {c for c in _free(table, roles) if _FILE_ID.fullmatch(loose(table.columns.names[c]))}


def _ids_of_files(table: Table, roles: dict[str, int]) -> set[int]:
    """Columns of ids that name files. Beside features, only one such as image_id is tried."""
    columns = table.columns
    if not (isinstance(columns.path, Path) or columns.schema.path_root):
        return set()
    ids, unique = named_like_ids(table, roles), _unique(table, roles)
    others = columns.candidates(roles)
    has_features = set(others) - unique or number_columns(table, others)
    if not ids and (columns.schema.path_root or not has_features):
        ids = unique
    return {column for column in ids if files_of_sample(table, column)}


def with_path(table: Table, roles: dict[str, int]) -> dict[str, int]:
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
