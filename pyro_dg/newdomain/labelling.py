"""The table of inputs that are worth labelling: `check` writes it, and `adapt` takes it back."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from pyro_dg.datasets.examples import UNKNOWN
from pyro_dg.datasets.labels.numbers import numbers_of
from pyro_dg.datasets.reading import for_new_data
from pyro_dg.datasets.sources import is_table
from pyro_dg.datasets.tables.cells import text_of
from pyro_dg.datasets.tables.columns import TableSchema, loose
from pyro_dg.datasets.tables.files import open_table
from pyro_dg.datasets.tables.files.numbers import decimal_mark, with_points
from pyro_dg.datasets.tables.formats import ARRAY_SUFFIXES
from pyro_dg.datasets.tables.names import folded
from pyro_dg.errors import InputError, listed
from pyro_dg.files import replacing
from pyro_dg.newdomain.adaptation.embedded import EmbeddedInputs
from pyro_dg.outcomes.base import Outcome
from pyro_dg.outcomes.numbers.outcome import Numbers
from pyro_dg.prediction.finished import FinishedRun
from pyro_dg.runs.outputs import paths_in
from pyro_dg.safe_csv import as_given, write_rows

ROWS_FOR_A_DOMAIN = 30
HEADER = ("input", "domain", "label", "input_key", "read_from")
_BETWEEN_PATHS = "|"
_LONGEST_REPEATED = 1000
"""Each row says where the inputs are, so that any may be deleted, unless that is this long."""


def write_questions(
    path: Path, inputs: Iterable[EmbeddedInputs], outcome: Outcome, read_from: Any
) -> None:
    """Without the run's own answers, which would sway whoever labels them."""
    paths = _BETWEEN_PATHS.join(map(str, paths_in(read_from)))
    rows = [
        [name, str(domain), label, _as_text(int(key)), paths]
        for own in inputs
        for name, domain, label, key in zip(
            own.paths, own.domains, _as_cells(own, outcome), own.keys, strict=True
        )
    ]
    if not rows:
        raise InputError("Every input has a label already. Leave --out out.")
    if len(paths) > _LONGEST_REPEATED:
        for row in rows[1:]:
            row[-1] = ""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with (
            replacing(path) as scratch,
            scratch.open("w", newline="", encoding="utf-8-sig", errors="backslashreplace") as file,
        ):
            write_rows(file, [HEADER, *rows])
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another --out.") from error


@dataclass
class Answers:
    labels: dict[str, tuple[str, float]] = field(default_factory=dict)
    """By an input's key: its name, and its label as `EmbeddedInputs` has it."""
    read_from: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, tables: Sequence[Path], run: FinishedRun, reading: Mapping[str, Any]) -> Self:
        answers, outcome = cls(), run.predictor.outcome
        for path in tables:
            schema = for_new_data(run.config.data_schema, reading)
            # The mark of the run's own data says nothing of how this table was saved.
            given = {"decimal_mark": schema.decimal_mark} if "decimal_mark" in reading else {}
            table = open_table(path, TableSchema().updated(**given))
            columns = [table.columns.index(name) for name in HEADER]
            labels = table.columns.index("label")
            mark = decimal_mark(table, [labels]) if isinstance(outcome, Numbers) else None
            for chunk in table.chunks():
                if mark:
                    chunk[labels] = with_points(chunk[labels], mark)
                for row, cells in chunk.iterrows():
                    name, _, label, key, read_from = (as_given(text_of(cells[c])) for c in columns)
                    answers.read_from += filter(None, read_from.split(_BETWEEN_PATHS))
                    if (y := _parsed(label, outcome, schema, table.place(row))) is not None:
                        answers.labels[key.casefold()] = name, y
        if tables and not answers.labels:
            raise InputError(f"{tables[0]} has no labels yet. Fill in its column `label`.")
        return answers

    def holds(self, numbered: EmbeddedInputs) -> np.ndarray:
        return np.array([_as_text(key) in self.labels for key in numbered.keys.tolist()])

    def applied_to(self, embedded: EmbeddedInputs) -> EmbeddedInputs:
        """Inputs are known by their content, so their files may have been moved or sorted."""
        if not self.labels:
            return embedded
        rows = {_as_text(key): row for row, key in enumerate(embedded.numbered_keys.tolist())}
        if absent := [name for key, (name, _) in self.labels.items() if key not in rows]:
            raise InputError(
                f"These labelled inputs are missing, or have changed: {listed(absent)}. "
                "Give the inputs that `check` was given beside the table, with the same --set."
            )
        y = embedded.y.copy()
        y[[rows[key] for key in self.labels]] = [k for _, k in self.labels.values()]
        return replace(embedded, y=y)


def split_off_answers(
    inputs: Any, run: FinishedRun, reading: Mapping[str, Any], labels: str | Path | None = None
) -> tuple[Any, Answers]:
    """The inputs without any such table among them. A table alone brings its own inputs."""
    given = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    tables = [
        each for each in given if isinstance(each, str | os.PathLike) and holds_questions(each)
    ]
    if labels is not None and not isinstance(labels, str | os.PathLike):
        raise InputError(
            "`labels` is the path of a table that `check` wrote. Give other labels with their "
            "inputs, as in from_arrays(x, y), where None is an unknown one."
        )
    if labels is not None and not Path(labels).expanduser().is_file():
        raise InputError(f"There is no file {labels}.")
    if labels is not None and not holds_questions(labels):
        raise InputError(
            f"{labels} is no table that `check --out` wrote. Give that, with its columns."
        )
    answers = Answers.of([Path(t).expanduser() for t in (*tables, labels) if t], run, reading)
    if not tables:
        return inputs, answers
    if others := [each for each in given if each not in tables]:
        return others, answers
    recorded = list(dict.fromkeys(answers.read_from))
    if not recorded or not all(map(os.path.exists, recorded)):
        raise InputError(f"The inputs of {tables[0]} are not where it says. Give them beside it.")
    return recorded, answers


def holds_questions(path: str | os.PathLike) -> bool:
    path = Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises on ~1.png)
    if not (os.path.isfile(path) and is_table(path)) or path.suffix.lower() in ARRAY_SUFFIXES:  # noqa: PTH113
        return False
    with suppress(InputError):  # its own reader will say what is wrong with it
        return {"inputkey", "readfrom"} <= set(
            map(loose, open_table(path, TableSchema()).columns.names)
        )
    return False


def _as_cells(inputs: EmbeddedInputs, outcome: Outcome) -> list[Any]:
    if isinstance(outcome, Numbers):
        return ["" if np.isnan(y) else float(f"{y:.12g}") for y in outcome.in_units(inputs.y)]
    return ["" if y == UNKNOWN else outcome.classes[y] for y in inputs.y]


def _parsed(label: str, outcome: Outcome, schema: TableSchema, place: str) -> float | None:
    """None if the label is unknown."""
    if not label:
        return None
    if isinstance(outcome, Numbers):
        [number] = numbers_of([label], schema).tolist()
        if math.isnan(number) or number in schema.missing_codes:
            return None
        if math.isfinite(number):
            return outcome.standardized(number)
        raise InputError(
            f"{place}: {label!r} is no number. Write one such as 12.5, without a unit, or leave "
            "the cell empty."
        )
    classes = outcome.classes
    alike = [name for name in classes if folded(name) == folded(label)]
    if label in classes or alike:
        return classes.index(label if label in classes else alike[-1])
    raise InputError(
        f"{place}: the run has no class {label!r}. Write one of {listed(classes)}, or leave the "
        "cell empty."
    )


def _as_text(key: int) -> str:
    """With a letter in front, so that no spreadsheet takes it for a number."""
    return f"k{key % 2**64:016x}"
