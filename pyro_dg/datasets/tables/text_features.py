"""Feature vectors in a CSV or TSV file."""

from itertools import islice
from pathlib import Path

import numpy as np

from pyro_dg.console import log
from pyro_dg.datasets.tables.columns import is_bookkeeping, loose
from pyro_dg.datasets.tables.feature_file import FeatureFile
from pyro_dg.datasets.tables.names import split_name
from pyro_dg.datasets.tables.numbers import are_numbers, decimal_mark, parse_row
from pyro_dg.datasets.tables.settings import TableSettings
from pyro_dg.datasets.tables.text import TextTable, clean, open_table
from pyro_dg.errors import InputError, listed

_ROWS_SAMPLED = 50
_SHORTEST_COUNTER = 8
"""Fewer values than this may well count upwards by chance."""
_ROW_NAMES = ("id", "sampleid", "sample", "name")


def read_text_features(path: Path, settings: TableSettings, *, labelled: bool) -> FeatureFile:
    table = open_table(path, settings)
    table.note_encoding()
    names = table.columns.names
    roles = table.columns.roles(strict=labelled)
    if labelled and "label" not in roles:
        raise table.columns.missing("label")
    if next(table.rows(), None) is None:
        raise InputError(f"{path} has no rows below its header. Add a row for each example.")
    columns = _named_columns(table, roles) or numeric_columns(table, roles)
    if not columns:
        raise InputError(
            f"{path} has no column of numbers among: {listed(filter(None, names))}. If it lists "
            "images, name their column with --set path_column=NAME."
        )
    row_names = [i for i, name in enumerate(names) if loose(name) in _ROW_NAMES]
    if row_names:
        roles.setdefault("path", row_names[0])
    values, cells = _read_rows(table, columns, roles)
    if not settings.feature_columns:
        keep = ~_counters(values)
        values, columns = values[:, keep], [i for i, ok in zip(columns, keep, strict=True) if ok]
        _report_unused(table, {*columns, *roles.values()})
    return FeatureFile(path, values, tuple(names[column] for column in columns), cells)


def numeric_columns(table: TextTable, roles: dict[str, int]) -> list[int]:
    """The columns that hold measurements, judged by their names and first rows."""
    taken = table.columns.ignored | set(roles.values())
    sample = zip(*(cells for _, cells in islice(table.rows(), _ROWS_SAMPLED)), strict=True)
    return [
        table.columns.index(name)  # refuses a name that two columns share
        for column, (name, cells) in enumerate(zip(table.columns.names, sample, strict=False))
        if column not in taken and not is_bookkeeping(name) and are_numbers(cells)
    ]


def _named_columns(table: TextTable, roles: dict[str, int]) -> list[int]:
    columns = [table.columns.index(name) for name in table.columns.settings.feature_columns]
    if roles.get("label") in columns:
        raise InputError(
            f"{table.columns.names[roles['label']]!r} is the label, so it cannot be a feature. "
            "Take it out of feature_columns."
        )
    return columns


def _read_rows(
    table: TextTable, columns: list[int], roles: dict[str, int]
) -> tuple[np.ndarray, dict[str, list[str]]]:
    mark = decimal_mark(table, columns)
    vectors = []
    by_role: dict[str, list[str]] = {role: [] for role in roles}
    for line, cells in table.rows():
        vectors.append(parse_row(table, line, cells, columns, mark))
        for role, column in roles.items():
            cell = clean(cells[column])
            where = f"{table.path}, line {line}"
            by_role[role].append(split_name(cell, where) if role == "split" else cell)
    return np.stack(vectors), by_role


def _counters(values: np.ndarray) -> np.ndarray:
    """Which columns merely number the rows. In a table sorted by class, they give it away."""
    if len(values) < _SHORTEST_COUNTER or values.shape[1] == 1:
        return np.zeros(values.shape[1], dtype=bool)
    return (np.diff(values, axis=0) == 1).all(axis=0)


def _report_unused(table: TextTable, used: set[int]) -> None:
    used = used | table.columns.ignored
    unused = [repr(name) for i, name in enumerate(table.columns.names) if name and i not in used]
    if unused:
        log.warning(
            "%s: %s left out as text, identifiers or empty. "
            "To choose the features yourself, use --set feature_columns=A,B.",
            table.path,
            listed(unused),
        )
