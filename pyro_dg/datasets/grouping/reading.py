"""Reading the columns that may show groups, for as long as the data is being sniffed."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from pyro_dg.datasets.tables.cells import are_numbers, text_of
from pyro_dg.datasets.tables.columns import Columns
from pyro_dg.datasets.tables.files.table import Table
from pyro_dg.datasets.tables.identifiers import is_named_for_people, is_named_like_an_id

_PREFIX = "identifier "


def identifier_roles(
    table: Table, roles: Mapping[str, int], features: Collection[int] = ()
) -> dict[str, int]:
    """A role for each column that may be an id, so that long numbers keep their digits."""
    names = table.columns.names

    def may_identify(column: int) -> bool:
        return is_named_like_an_id(names[column]) or not are_numbers(table.samples[column])

    return {
        _PREFIX + names[column]: column
        for column in _free(table.columns, roles)
        if is_named_for_people(names[column]) or (column not in features and may_identify(column))
    }


def identifier_variables(
    columns: Columns, arrays: Sequence[np.ndarray], roles: Mapping[str, int], count: int
) -> dict[str, np.ndarray]:
    """The cells of the same roles, from a file with `count` examples."""
    return {
        _PREFIX + columns.names[i]: np.array(list(map(text_of, arrays[i].ravel().tolist())), object)
        for i in _free(columns, roles)
        if arrays[i].size == count == max(arrays[i].shape, default=0)
        and i not in columns.matches("feature_names")
    }


def identifiers_in(chunks: Sequence[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """By column, from the cells of all chunks. Where one lacks a column, it is empty."""

    def cells(role: str) -> Iterable[np.ndarray]:
        return (c[role] if role in c else np.full(len(c["path"]), "", object) for c in chunks)

    roles = dict.fromkeys(role for chunk in chunks for role in chunk if role.startswith(_PREFIX))
    return {role.removeprefix(_PREFIX): np.concatenate([*cells(role)]) for role in roles}


def _free(columns: Columns, roles: Mapping[str, int]) -> list[int]:
    schema = columns.schema
    meant = (*schema.feature_columns, *schema.category_columns)
    taken = {*columns.ignored, *roles.values(), *(i for n in meant for i in columns.matches(n))}
    return [i for i in range(len(columns.names)) if i not in taken] if schema.is_draft else []
