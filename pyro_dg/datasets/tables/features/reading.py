"""Examples from a table of features, or from a folder with one file for each domain."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pyro_dg.datasets.examples import Examples, natural_order
from pyro_dg.datasets.tables.features import joining
from pyro_dg.datasets.tables.features.in_arrays import array_part
from pyro_dg.datasets.tables.features.in_tables import table_parts
from pyro_dg.datasets.tables.features.part import Origin, Part
from pyro_dg.datasets.tables.files import Source, open_table
from pyro_dg.datasets.tables.formats import (
    ARRAY_SUFFIXES,
    PARQUET_SUFFIXES,
    SPREADSHEET_SUFFIXES,
    TABLE_SUFFIXES,
)
from pyro_dg.datasets.tables.names import SPLITS, known_labels, one_spelling
from pyro_dg.datasets.tables.settings import TableSettings
from pyro_dg.errors import InputError


@dataclass(frozen=True)
class Features:
    examples: Examples
    """With every column that may be a feature, and categories still as codes."""
    label_column: str | None
    left_out: dict[str, str]
    learnt: dict[str, str]
    """The settings that the files' content has settled, for a run to remember."""


def read_features(source: Source, settings: TableSettings) -> Features:
    parts = list(read_parts(source, settings, labelled=True))
    origins = list({part.origin: None for part in parts})
    names, places = joining.joint_columns(origins, parts, settings)
    if mixed := joining.text_in_some_files(parts, places) - set(settings.category_columns):
        as_text = (*settings.category_columns, *sorted(mixed))
        return read_features(source, settings.model_copy(update={"category_columns": as_text}))

    def column(role: str) -> list[str]:
        return [cell for part in parts for cell in part.column(role)]

    left_out = {name: why for origin in origins for name, why in origin.left_out.items()}
    if not settings.feature_columns and len(names) > 1:
        counters = joining.counters(parts, names, places)
        left_out |= dict.fromkeys(counters, "numbers the rows")
        places = {o: {n: p for n, p in at.items() if n not in counters} for o, at in places.items()}
        names = tuple(name for name in names if name not in counters)
    described = {
        "labels": one_spelling(known_labels(column("label"), settings), "class"),
        "domains": one_spelling(column("domain"), "domain"),
        "groups": one_spelling(column("group"), "group"),
        "paths": column("path"),
        "splits": column("split"),
    }
    store, levels = joining.stacked(parts, names, places)
    examples = replace(
        Examples.from_names(store, "vector", **described), features=names, levels=levels
    )
    if not examples.classes:
        name = source if isinstance(source, Path) else origins[0].name
        raise InputError(f"Every label in {name} is empty. Fill in the labels that are known.")
    return Features(examples, origins[0].label_column, left_out, _learnt(origins))


def read_parts(source: Source, settings: TableSettings, *, labelled: bool) -> Iterator[Part]:
    """Unless `labelled`, any column may be absent."""
    if not isinstance(source, Path) or not source.is_dir():
        if isinstance(source, Path) and source.suffix.lower() in ARRAY_SUFFIXES:
            yield array_part(source, settings, labelled=labelled)
        else:
            yield from table_parts(open_table(source, settings), labelled=labelled)
        return
    files = _files_in(source)
    for file, name in zip(files, _distinct_parts(files), strict=True):
        split = SPLITS.get(name.casefold())
        for part in read_parts(file, settings, labelled=labelled):
            cells = np.full(len(part), split or name, object)
            part.cells.setdefault("split" if split else "domain", cells)
            yield part


def _files_in(folder: Path) -> list[Path]:
    tables = [
        file
        for file in sorted(folder.iterdir(), key=lambda file: natural_order(file.name))
        if file.suffix.lower() in TABLE_SUFFIXES and not file.name.startswith((".", "~$"))
    ]
    # A workbook or Parquet file may lie beside what was exported from it.
    originals = (*SPREADSHEET_SUFFIXES, *PARQUET_SUFFIXES)
    exported = {file.stem for file in tables if file.suffix.lower() not in originals}
    files: dict[str, Path] = {}
    for file in tables:
        if file.suffix.lower() in originals and file.stem in exported:
            continue
        if files.setdefault(file.stem, file) != file:
            raise InputError(
                f"{folder} has both {files[file.stem].name} and {file.name}. "
                "Keep one file for each domain."
            )
    if not files:
        raise InputError(f"{folder} has no table, such as a .csv or .npz file. Check the path.")
    return list(files.values())


def _distinct_parts(files: Sequence[Path]) -> list[str]:
    """File names without the ending that all share: amazon_SURF_L10.mat is the domain amazon."""
    words = [file.stem.split("_") for file in files]
    while len(files) > 1 and min(map(len, words)) > 1 and len({w[-1] for w in words}) == 1:
        words = [parts[:-1] for parts in words]
    return ["_".join(parts) for parts in words]


def _learnt(origins: list[Origin]) -> dict[str, str]:
    marks = {".": "point", ",": "comma"}
    found = {
        "decimal_mark": {marks[origin.decimal_mark] for origin in origins if origin.decimal_mark},
        "date_format": {origin.date_format for origin in origins if origin.date_format},
    }
    return {setting: values.pop() for setting, values in found.items() if len(values) == 1}
