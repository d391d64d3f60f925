"""Features in a table with a header: delimited text, a workbook, Parquet or a DataFrame."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pyro_dg.console import log
from pyro_dg.datasets.tables.columns import Columns, bookkeeping, loose
from pyro_dg.datasets.tables.features.part import Origin, Part, coded, named_rows
from pyro_dg.datasets.tables.files.numbers import decimal_mark, number_columns, numbers_in
from pyro_dg.datasets.tables.files.table import Table
from pyro_dg.datasets.tables.roles import RoleReader
from pyro_dg.errors import InputError

_ROW_NAMES = ("id", "sampleid", "sample", "name")


def table_parts(table: Table, *, labelled: bool) -> Iterator[Part]:
    """The columns that may be features, a chunk of rows at a time."""
    table.note_reading()
    columns, names = table.columns, table.columns.names
    roles = columns.roles(strict=labelled)
    if labelled and "label" not in roles:
        raise columns.missing("label")
    numbers, words, left_out = _sorted_columns(table, roles)
    features = sorted([*numbers, *words])
    places = {column: place for place, column in enumerate(features)}
    file_name = columns.path.name if isinstance(columns.path, Path) else None
    if file_name and (ids := [i for i, name in enumerate(names) if loose(name) in _ROW_NAMES]):
        roles.setdefault("path", ids[0])
    role_reader = RoleReader(table, roles, strict=labelled)
    mark = decimal_mark(table, numbers)
    origin = Origin(
        str(columns.path),
        tuple(names[column] for column in features),
        names[roles["label"]] if "label" in roles else None,
        left_out,
        mark,
        role_reader.date_format,
    )
    parsed = set(numbers) - set(roles.values())  # 007 may be a row's name too
    count = 0
    for chunk in table.chunks(parsed, mark or ".", keep_total=not labelled):
        values, levels = np.empty((len(chunk), len(features)), np.float32), {}
        values[:, [places[c] for c in numbers]] = numbers_in(table, chunk, numbers, mark or ".")
        for column in words:
            values[:, places[column]], levels[names[column]] = coded(chunk[column])
        cells = named_rows(role_reader.cells(chunk), file_name, count, len(chunk))
        yield Part(origin, values, cells, levels)
        count, last = count + len(chunk), chunk.index[-1]
    if not count:
        raise InputError(f"{origin.name} has no rows below its header. Add a row for each example.")
    if not labelled and table.is_laid_out and (passed := last - table.first_row + 1 - count):
        log.info("%s: %d rows are empty or headings, and get no prediction.", origin.name, passed)
    table.note_total()


def candidates(columns: Columns, roles: dict[str, int]) -> list[int]:
    """The columns that no role, setting or name keeps from being features."""
    taken = columns.ignored | set(roles.values())
    named = {i for name in columns.settings.category_columns for i in columns.matches(name)}
    return [
        column
        for column, name in enumerate(columns.names)
        if column not in taken and (column in named or not bookkeeping(name))
    ]


def _sorted_columns(
    table: Table, roles: dict[str, int]
) -> tuple[list[int], list[int], dict[str, str]]:
    """The columns to read as numbers, those to read as text, and why the others are not read."""
    columns, settings = table.columns, table.columns.settings
    wanted = [name for name in settings.feature_columns if columns.matches(name)]
    # Refuses a name that two columns share.
    chosen = [columns.index(name) for name in wanted]
    if roles.get("label") in chosen:
        raise InputError(
            f"{columns.names[roles['label']]!r} is the label, so it cannot be a feature. "
            "Take it out of feature_columns."
        )
    if not settings.feature_columns:
        chosen = candidates(columns, roles)
    as_text = [*settings.category_columns, *(settings.categories or ())]
    words = {column for name in as_text for column in columns.matches(name)} & set(chosen)
    numbers = [column for column in chosen if column not in words]
    if not (settings.is_fitted and settings.feature_columns):
        numbers = number_columns(table, numbers)
    left_out = {}
    if not settings.feature_columns:
        for column in numbers:
            columns.index(columns.names[column])
        second = [c for c in numbers if loose(columns.names[c]) == "category"]
        left_out = {columns.names[column]: "a second label" for column in second}
        numbers = [column for column in numbers if column not in second]
        # Text under a repeated name, such as "unit", belongs to the column beside it.
        text = [c for c in chosen if len(columns.matches(columns.names[c])) == 1]
        chosen = numbers if settings.is_fitted else list({*numbers, *text} - set(second))
    used = {*chosen, *roles.values()}
    for column, name in enumerate(columns.names):
        if name and column not in used:
            left_out.setdefault(name, _reason(columns, column))
    return sorted(set(numbers)), sorted(set(chosen) - set(numbers)), left_out


def _reason(columns: Columns, column: int) -> str:
    if column in columns.ignored:
        return "in ignore_columns"
    if columns.settings.feature_columns:
        return "not in feature_columns"
    return bookkeeping(columns.names[column]) or "text under a repeated name"
