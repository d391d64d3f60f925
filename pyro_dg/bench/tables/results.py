"""`results.csv`: one row for each finished run, with its figures and all of its settings."""

import io
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from pyro_dg.bench.planning.job import Job, Row
from pyro_dg.datasets.tables.cells import texts
from pyro_dg.datasets.tables.columns import TableSchema
from pyro_dg.datasets.tables.files import open_table
from pyro_dg.errors import InputError
from pyro_dg.files import replacing
from pyro_dg.outcomes.classes import metrics as class_metrics
from pyro_dg.outcomes.numbers import metrics as number_metrics
from pyro_dg.safe_csv import as_given, write_rows

COLUMNS = {"class": class_metrics.METRICS, "number": number_metrics.METRICS}
"""The metrics that a row has, by its outcome."""
BOUNDS = ("val_elbo", "val_importance_weighted_bound")
BOUND_SAMPLES = "bound_samples"
"""The column that only a row with measured bounds has."""
FIGURES = (
    *(
        f"{split}_{m}"
        for split in ("test", "val", "adapted")
        for own in COLUMNS.values()
        for m in own
    ),
    *("train_elbo", "test_majority_share", "test_classes"),
    *BOUNDS,
)
COUNTS = ("n_train", "n_val", "n_test")

_LEADING = ("method", "guide", "data", "test_domains", "seed")
_is_number = re.compile(r"[+-]?(0|[1-9]\d*)([.,]\d+)?(e[+-]?\d+)?", re.IGNORECASE).fullmatch


class Results:
    """Rows that no job asks for are kept."""

    def __init__(self, path: Path):
        self.path = path
        self._rows: list[Row] = []
        self._by_start: dict[tuple[str, str], list[Row]] = defaultdict(list)
        for row in _read(path) if path.exists() else []:
            self._remember(row)

    def of(self, job: Job) -> Row | None:
        """The latest row with the job's method, data and settings."""
        for row in reversed(self._by_start[_start(job.identity)]):
            if job.with_bounds and not row.get(BOUND_SAMPLES):
                continue
            if all(
                _same(row.get(name, ""), cell, job.defaults.get(name, ""))
                for name, cell in job.identity.items()
            ):
                return row
        return None

    def add(self, job: Job, outcome: Row) -> None:
        self._remember({name: job.identity[name] for name in _LEADING} | outcome | job.identity)
        header = list(dict.fromkeys(name for row in self._rows for name in row))
        text = io.StringIO(newline="")
        write_rows(text, [header, *([row.get(name, "") for name in header] for row in self._rows)])
        with replacing(self.path) as scratch:
            scratch.write_bytes(text.getvalue().encode(errors="backslashreplace"))

    def _remember(self, row: Row) -> None:
        self._rows.append(row)
        self._by_start[_start(row)].append(row)


def _start(row: Row) -> tuple[str, str]:
    return row["method"], _plain(row["seed"])


def _same(one: str, other: str, default: str) -> bool:
    one, other = one or default, other or default
    return one == other or _plain(one) == _plain(other)


def _plain(cell: str) -> str:
    """A cell in one spelling, however a spreadsheet has saved it."""
    if _is_number(cell):
        return f"{float(cell.replace(',', '.')):.12g}"
    return cell.lower() if cell.lower() in ("true", "false") else cell


def _read(path: Path) -> Iterable[Row]:
    required = (*_LEADING, "train_elbo", *COUNTS)
    table = open_table(path, TableSchema(feature_columns=required))
    header = [re.sub(r"[ -]", "_", name.lower()) for name in table.columns.names]
    cure = "Restore the file, or move it away: the rows of the runs beside it are written again."
    for name in required:
        if name not in header:
            raise InputError(f"{path} has no column {name}, so it holds no bench's results. {cure}")
    lines = (zip(c.index, *(texts(c[i]) for i in c), strict=True) for c in table.chunks())
    for line, *cells in chain.from_iterable(lines):
        row = {name: as_given(cell) for name, cell in zip(header, cells, strict=True) if name}
        row |= {name: cell.replace(",", ".") for name, cell in row.items() if _is_number(cell)}
        main = "test_rmse" if row.get("test_rmse") else "test_accuracy"
        row.setdefault(main, "")
        for name in (*COUNTS, *(n for n in FIGURES if n in row)):
            is_optional = name not in (*COUNTS, main)
            if not (_is_number(row[name]) or (is_optional and not row[name])):
                raise InputError(f"{path}, line {line}: {name} is {row[name]!r}, no number. {cure}")
        yield row
