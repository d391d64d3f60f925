"""The table of inputs that are worth labelling: `check` writes it, and `adapt` takes it back."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from pyro_dg.datasets.sources import is_table
from pyro_dg.datasets.tables.cells import text_of
from pyro_dg.datasets.tables.columns import TableSchema, loose
from pyro_dg.datasets.tables.files import open_table
from pyro_dg.datasets.tables.formats import ARRAY_SUFFIXES
from pyro_dg.datasets.tables.names import folded
from pyro_dg.errors import InputError, listed
from pyro_dg.files import replacing
from pyro_dg.newdomain.adaptation.embedded import EmbeddedInputs
from pyro_dg.runs.outputs import paths_in
from pyro_dg.safe_csv import as_given, write_rows

ROWS_FOR_A_DOMAIN = 30
HEADER = ("input", "domain", "label", "input_key", "read_from")
_BETWEEN_PATHS = "|"


def write_questions(path: Path, inputs: Iterable[EmbeddedInputs], read_from: Any) -> None:
    """Without the run's own answers, which would sway whoever labels them."""
    rows = [
        [name, domain, "", _as_text(key), ""]
        for own in inputs
        for name, domain, key in zip(
            own.paths, own.domains.tolist(), own.keys.tolist(), strict=True
        )
    ]
    for row in rows[:1]:
        row[-1] = _BETWEEN_PATHS.join(map(str, paths_in(read_from)))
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
    labels: dict[str, tuple[str, int]] = field(default_factory=dict)
    """By an input's key: its name, and its class."""
    read_from: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, tables: Sequence[Path], classes: Sequence[str]) -> Self:
        answers = cls()
        places = {folded(name): k for k, name in enumerate(classes)} | {
            n: k for k, n in enumerate(classes)
        }
        for path in tables:
            table = open_table(path, TableSchema())
            columns = [table.columns.index(name) for name in HEADER]
            for row, cells in (each for chunk in table.chunks() for each in chunk.iterrows()):
                name, _, label, key, read_from = (as_given(text_of(cells[c])) for c in columns)
                answers.read_from += filter(None, read_from.split(_BETWEEN_PATHS))
                if not label:
                    continue
                if (k := places.get(label, places.get(folded(label)))) is None:
                    raise InputError(
                        f"{table.place(row)}: the run has no class {label!r}. Write one of "
                        f"{listed(classes)}, or leave the cell empty."
                    )
                answers.labels[key.casefold()] = name, k
        if tables and not answers.labels:
            raise InputError(f"{tables[0]} has no labels yet. Fill in its column `label`.")
        return answers

    def applied_to(self, embedded: EmbeddedInputs) -> EmbeddedInputs:
        """Inputs are known by their content, so their files may have been moved or sorted."""
        if not self.labels:
            return embedded
        rows = {_as_text(key): row for row, key in enumerate(embedded.numbered_keys.tolist())}
        if absent := [name for key, (name, _) in self.labels.items() if key not in rows]:
            raise InputError(
                f"These labelled inputs are missing, or have changed: {listed(absent)}. "
                "Give the inputs that `check` was given, beside the table."
            )
        y = embedded.y.copy()
        y[[rows[key] for key in self.labels]] = [k for _, k in self.labels.values()]
        return replace(embedded, y=y)


def split_off_answers(
    inputs: Any, classes: Sequence[str], labels: str | Path | None = None
) -> tuple[Any, Answers]:
    """The inputs without any such table among them. A table alone brings its own inputs."""
    given = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    tables = [
        each for each in given if isinstance(each, str | os.PathLike) and holds_questions(each)
    ]
    if labels is not None and not holds_questions(labels):
        raise InputError(
            f"{labels} is no table that `check --out` wrote. Give that, with its columns."
        )
    answers = Answers.of([Path(t).expanduser() for t in (*tables, labels) if t], classes)
    if not tables:
        return inputs, answers
    if not (others := [each for each in given if each not in tables] or answers.read_from):
        raise InputError(f"{tables[0]} does not say where its inputs are. Give them too.")
    return list(dict.fromkeys(others)), answers


def holds_questions(path: str | os.PathLike) -> bool:
    path = Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises on ~1.png)
    if not is_table(path) or path.suffix.lower() in ARRAY_SUFFIXES:
        return False
    with suppress(InputError):  # its own reader will say what is wrong with it
        return {"inputkey", "readfrom"} <= set(
            map(loose, open_table(path, TableSchema()).columns.names)
        )
    return False


def _as_text(key: int) -> str:
    """With a letter in front, so that no spreadsheet takes it for a number."""
    return f"k{key % 2**64:016x}"
