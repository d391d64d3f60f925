"""The labels of new data, in a column that is not named as the run's was."""

import re
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd

from pyro_dg.console import log
from pyro_dg.datasets.labels.classes import among_classes
from pyro_dg.datasets.tables.cells import is_missing_number, is_number, text_of, texts
from pyro_dg.datasets.tables.columns import Columns, Content, TableSchema, loose
from pyro_dg.datasets.tables.files.table import Table
from pyro_dg.errors import listed

_PREDICTION = re.compile(r"(?i)predict|(?<![a-z])pred(?![a-z])|decision|guess")
_LABEL = re.compile(r"label|class|target|diagnos|finding|outcome|result|truth|verdict|^(y|gt|dx)$")
_ANSWERS = ("true", "false", "yes", "no")

Roles: TypeAlias = dict[str, int]


def roles_of(table: Table, holds: Content = "examples") -> Roles:
    """As the columns' names give them, and for new data with the label that its values show."""
    columns, schema = table.columns, table.columns.schema
    roles = columns.roles(holds)
    free = [c for c in _free(columns, roles) if _may_be_labels(table.samples[c], schema)]
    values: dict[int, list[str]] = {column: [] for column in free}
    for chunk in table.chunks() if free else ():  # the few known labels may come late
        values = {c: [*found, *pd.unique(texts(chunk[c]))] for c, found in values.items()}
    return _with_label(columns, roles, values)


def roles_of_variables(columns: Columns, arrays: list[np.ndarray]) -> Roles:
    """The same for a .npz or .mat file."""
    roles = columns.roles("variables")
    vectors = (
        c for c in _free(columns, roles) if arrays[c].size == max(arrays[c].shape, default=0)
    )
    cells = {c: list(map(text_of, arrays[c].ravel().tolist())) for c in vectors}
    # A list of the classes has each of them once.
    return _with_label(columns, roles, {c: v for c, v in cells.items() if len(set(v)) < len(v)})


def _free(columns: Columns, roles: Roles) -> list[int]:
    schema = columns.schema
    if "label" in roles or not (schema.is_new_data and schema.classes):
        return []
    taken = columns.ignored | set(roles.values())
    taken.update(column for name in schema.feature_columns for column in columns.matches(name))
    names = enumerate(columns.names)
    return [c for c, name in names if c not in taken and not _PREDICTION.search(name)]


def _with_label(columns: Columns, roles: Roles, values: Mapping[int, list[str]]) -> Roles:
    schema = columns.schema
    found = [c for c, cells in values.items() if _classes_in(cells, schema)]
    named = [column for column in found if _LABEL.search(loose(columns.names[column]))]
    # Any column may hold 0 and 1, or yes and no.
    are_telling = not all(is_number(n) or n.casefold() in _ANSWERS for n in schema.classes)
    if len(chosen := named or (found if are_telling else [])) == 1:
        log.info("%s: the labels are those of %r.", columns.path, columns.names[chosen[0]])
        return roles | {"label": chosen[0]}
    if found and not schema.has_optional_roles:
        raise columns.ambiguous("label", found) if len(found) > 1 else columns.missing("label")
    if found:
        log.warning(
            "%s is read without labels. If %s holds them, name it with --set label_column=NAME.",
            *(columns.path, listed(repr(columns.names[column]) for column in found)),
        )
    return roles


def _may_be_labels(cells: list[str], schema: TableSchema) -> bool:
    return all(map(is_missing_number, cells)) or _classes_in(cells, schema)


def _classes_in(cells: list[str], schema: TableSchema) -> bool:
    """Whether the cells hold the run's classes. Beside words, a few others may be new classes."""
    names = set(among_classes(list(set(cells)), schema))
    known = names.intersection(schema.classes)
    strangers = [name for name in names - known if not is_missing_number(name)]
    return len(strangers) < (len(known) if not all(map(is_number, known)) else min(len(known), 1))
