"""Features in a table with a header: delimited text, a workbook, Parquet or a DataFrame."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pyro_dg.console import log
from pyro_dg.datasets.grouping.reading import identifier_roles
from pyro_dg.datasets.labels.finding import roles_of
from pyro_dg.datasets.tables.columns import Columns, bookkeeping, loose
from pyro_dg.datasets.tables.files.numbers import decimal_mark, number_columns, numbers_in
from pyro_dg.datasets.tables.files.table import Table
from pyro_dg.datasets.tables.identifiers import is_named_for_people, names_people
from pyro_dg.datasets.tables.roles import RoleReader
from pyro_dg.datasets.vectors.part import Origin, Part, coded, named_rows
from pyro_dg.datasets.vectors.schema import VectorSchema
from pyro_dg.errors import InputError

_ROW_NAMES = ("id", "sampleid", "sample", "name")


class Picked(NamedTuple):
    """The columns to read as numbers, those to read as text, and why the others are not read."""

    numbers: list[int]
    words: list[int]
    left_out: dict[str, str]


Picker = Callable[[Table, dict[str, int], VectorSchema], Picked]


def table_parts(table: Table, schema: VectorSchema, pick: Picker) -> Iterator[Part]:
    """The picked columns, a chunk of rows at a time."""
    table.note_reading()
    columns, names = table.columns, table.columns.names
    roles, are_inputs = roles_of(table), schema.has_optional_roles
    if "label" not in roles and not are_inputs:
        raise columns.missing("label")
    numbers, words, left_out = pick(table, roles, schema)
    layout = table.layout(roles)
    features = sorted([*numbers, *words])
    places = {column: place for place, column in enumerate(features)}
    identifiers = identifier_roles(table, roles, features)
    file_name = columns.path.name if isinstance(columns.path, Path) else None
    row_names = set(_ROW_NAMES) - set(map(loose, schema.text_names()))
    if file_name and (ids := [i for i, name in enumerate(names) if loose(name) in row_names]):
        roles.setdefault("path", ids[0])
    role_reader = RoleReader(table, roles | identifiers)
    mark = decimal_mark(table, numbers)
    origin = Origin(
        str(columns.path),
        tuple(names[column] for column in features),
        names[roles["label"]] if "label" in roles else None,
        left_out,
        mark,
        role_reader.date_format,
        layout,
    )
    parsed = set(numbers) - set(role_reader.roles.values())  # 007 may be a row's name too
    count = 0
    for chunk in table.chunks(parsed, mark or ".", keep_total=are_inputs):
        values, levels = np.empty((len(chunk), len(features))), {}
        values[:, [places[c] for c in numbers]] = numbers_in(table, chunk, numbers, mark or ".")
        for column in words:
            values[:, places[column]], levels[names[column]] = coded(chunk[column])
        cells = named_rows(role_reader.cells(chunk), file_name, count, len(chunk))
        yield Part(origin, values, cells, levels)
        count, last = count + len(chunk), chunk.index[-1]
    if not count:
        raise InputError(f"{origin.name} has no rows below its header. Add a row for each example.")
    if are_inputs and table.is_laid_out and (passed := last - table.first_row + 1 - count):
        log.info("%s: %d rows are empty or headings, and get no prediction.", origin.name, passed)
    table.note_total()


def possible_features(table: Table, roles: dict[str, int], schema: VectorSchema) -> Picked:
    """For sniffing: every column that may be a feature, with its type judged by its cells."""
    columns = table.columns
    chosen = (
        _named_features(columns, roles) if schema.feature_columns else columns.candidates(roles)
    )
    words = _categorical(columns, schema)
    if schema.is_draft and not schema.feature_columns:  # people's numbers may hold a letter
        people = (c for c in chosen if is_named_for_people(columns.names[c]))
        words |= {c for c in people if names_people(columns.names[c], [*{*table.samples[c]}])}
    numbers = number_columns(table, [column for column in chosen if column not in words])
    left_out = {}
    if not schema.feature_columns:
        for column in numbers:
            columns.index(columns.names[column])
        second = [c for c in numbers if loose(columns.names[c]) == "category"]
        left_out = {columns.names[column]: "a second label" for column in second}
        numbers = [column for column in numbers if column not in second]
        # Text under a repeated name, such as "unit", belongs to the column beside it.
        text = [c for c in chosen if len(columns.matches(columns.names[c])) == 1]
        chosen = list({*numbers, *text} - set(second))
    used = {*chosen, *roles.values()}
    for column, name in enumerate(columns.names):
        if name and column not in used:
            left_out.setdefault(name, _reason(columns, column))
    return Picked(sorted(set(numbers)), sorted(set(chosen) - set(numbers)), left_out)


def known_features(table: Table, roles: dict[str, int], schema: VectorSchema) -> Picked:
    """The schema's features, with its types. One without names takes every column of numbers."""
    if not schema.feature_columns:
        return possible_features(table, roles, schema)._replace(words=[])
    chosen, words = set(_named_features(table.columns, roles)), _categorical(table.columns, schema)
    return Picked(sorted(chosen - words), sorted(chosen & words), {})


def _named_features(columns: Columns, roles: dict[str, int]) -> list[int]:
    wanted = [name for name in columns.schema.feature_columns if columns.matches(name)]
    # Refuses a name that two columns share.
    chosen = [columns.index(name) for name in wanted]
    if roles.get("label") in chosen:
        raise InputError(
            f"{columns.names[roles['label']]!r} is the label, so it cannot be a feature. "
            "Take it out of feature_columns."
        )
    return chosen


def _categorical(columns: Columns, schema: VectorSchema) -> set[int]:
    names = (*schema.category_columns, *schema.categories)
    return {column for name in names for column in columns.matches(name)}


def _reason(columns: Columns, column: int) -> str:
    if column in columns.ignored:
        return "in ignore_columns"
    if columns.schema.feature_columns:
        return "not in feature_columns"
    return bookkeeping(columns.names[column]) or "text under a repeated name"
