"""What a table says of each row beside its features: path, label, domain, group and split."""

import numpy as np
import pandas as pd

from pyro_dg.console import log
from pyro_dg.datasets.tables import periods
from pyro_dg.datasets.tables.cells import texts
from pyro_dg.datasets.tables.files.numbers import decimal_mark
from pyro_dg.datasets.tables.files.table import Table
from pyro_dg.datasets.tables.names import nested, split_name
from pyro_dg.errors import InputError


class RoleReader:
    """Unless `strict`, the table is one to predict, where no such cell is worth stopping for."""

    def __init__(self, table: Table, roles: dict[str, int], *, strict: bool):
        self.table, self.roles = table, roles
        self.period = table.columns.settings.period
        self.date_format: str | None = None
        self._mark = "."
        self._is_strict = strict
        if self.period and "domain" not in roles and strict:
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
            self._give_up_domains(error)

    def cells(self, chunk: pd.DataFrame) -> dict[str, np.ndarray]:
        """Each role's text. A nested domain is OUTER/INNER, and a time is its period."""
        cells = {role: texts(chunk[column]) for role, column in self.roles.items()}
        if "split" in cells:
            cells["split"] = self._splits(cells["split"], chunk.index)
        outer = [cells.pop(role) for role in list(cells) if role.startswith("outer domain")]
        if "domain" in cells:
            try:
                cells["domain"] = nested([*outer, self._periods(cells["domain"])])
            except InputError as error:
                self._give_up_domains(error)
                del cells["domain"]
        return cells

    def _periods(self, cells: np.ndarray) -> np.ndarray:
        if isinstance(self.period, int):
            where = str(self.table.columns.path)
            return periods.periods_of_numbers(cells, self.period, self._mark, where)
        if self.period and self.date_format:
            return periods.periods_of_dates(cells, self.period, self.date_format)
        return cells

    def _splits(self, cells: np.ndarray, rows: pd.Index) -> np.ndarray:
        if not self._is_strict:
            return np.full(len(cells), "", object)
        names, firsts, codes = np.unique(cells, return_index=True, return_inverse=True)
        places = (self.table.place(row) for row in rows[firsts])
        return np.array(list(map(split_name, names, places)), object)[codes]

    def _give_up_domains(self, error: InputError) -> None:
        if self._is_strict:
            raise error
        log.warning("The domains are not read. %s", error)
        self.roles = {role: column for role, column in self.roles.items() if role != "domain"}
