"""What a table says of each row beside its features: path, label, domain, group and split."""

from functools import cached_property

import numpy as np
import pandas as pd

from pyro_dg.console import log
from pyro_dg.datasets.tables import periods
from pyro_dg.datasets.tables.cells import texts
from pyro_dg.datasets.tables.files.numbers import decimal_mark, number_columns, with_points
from pyro_dg.datasets.tables.files.table import Table
from pyro_dg.datasets.tables.names import SPLITS, folded, nested, split_meanings, split_name
from pyro_dg.errors import InputError


class RoleReader:
    """Where roles are optional, splits are not read, and domains are dropped if they cannot be."""

    def __init__(self, table: Table, roles: dict[str, int]):
        self.table, self.roles = table, roles
        self.period = table.columns.schema.period
        self.date_format: str | None = None
        self._mark = "."
        self._are_optional = table.columns.schema.has_optional_roles
        if self.period and "domain" not in roles and not self._are_optional:
            raise InputError(
                f"period needs a column of times. Name that of {table.columns.path} with "
                "--set domain_column=NAME."
            )
        try:
            if isinstance(self.period, str) and "domain" in roles:
                self.date_format = periods.date_format(table, roles["domain"])
            elif self.period and "domain" in roles:
                self._mark = decimal_mark(table, [roles["domain"]]) or "."
        except InputError as error:
            self._drop_domains(error)
        has_numbers = table.columns.schema.outcome == "number" and "label" in roles
        self.outcome_mark = self._outcome_mark() if has_numbers else None

    def cells(self, chunk: pd.DataFrame) -> dict[str, np.ndarray]:
        """Each role's text. A nested domain is OUTER/INNER, and a time is its period."""
        cells = {role: texts(chunk[column]) for role, column in self.roles.items()}
        if self.outcome_mark:
            cells["label"] = with_points(chunk[self.roles["label"]], self.outcome_mark)
        if "split" in cells:
            cells["split"] = self._splits(cells["split"], chunk.index)
        if "rest of the name" in cells:
            names = cells["group"] + " " + cells.pop("rest of the name")
            cells["group"] = np.array(list(map(str.strip, names)), object)
        outer = [cells.pop(role) for role in list(cells) if role.startswith("outer domain")]
        if "domain" in cells:
            try:
                cells["domain"] = nested([*outer, self._periods(cells["domain"])])
            except InputError as error:
                self._drop_domains(error)
                del cells["domain"]
        return cells

    def _outcome_mark(self) -> str | None:
        """The table's other numbers may show what 1,234 means."""
        others = number_columns(self.table, self.table.columns.candidates(self.roles))
        try:
            return decimal_mark(self.table, [self.roles["label"], *others]) or "."
        except InputError:
            if not self._are_optional:
                raise
        self.roles = {role: column for role, column in self.roles.items() if role != "label"}
        return None

    def _periods(self, cells: np.ndarray) -> np.ndarray:
        if isinstance(self.period, int):
            where = str(self.table.columns.path)
            return periods.periods_of_numbers(cells, self.period, self._mark, where)
        if self.period and self.date_format:
            return periods.periods_of_dates(cells, self.period, self.date_format)
        return cells

    def _splits(self, cells: np.ndarray, rows: pd.Index) -> np.ndarray:
        if self._are_optional:
            return np.full(len(cells), "", object)
        names, firsts, codes = np.unique(cells, return_index=True, return_inverse=True)
        places = (self.table.place(row) for row in rows[firsts])
        meanings = SPLITS if self._are_plain(names) else self._split_meanings
        pairs = zip(names, places, strict=True)
        return np.array([split_name(*pair, meanings) for pair in pairs], object)[codes]

    def _are_plain(self, splits: np.ndarray) -> bool:
        is_given = self.table.columns.schema.split_names
        return not is_given and all(folded(name) in SPLITS for name in splits)

    @cached_property
    def _split_meanings(self) -> dict[str, str]:
        """Takes a pass of its own, since one chunk may hold one split alone."""
        columns, column = self.table.columns, self.roles["split"]
        cells = (cell for chunk in self.table.chunks() for cell in set(texts(chunk[column])))
        return split_meanings(cells, columns.schema, columns.path)

    def _drop_domains(self, error: InputError) -> None:
        if not self._are_optional:
            raise error
        log.warning("The domains are not read. %s", error)
        self.roles = {role: column for role, column in self.roles.items() if role != "domain"}
