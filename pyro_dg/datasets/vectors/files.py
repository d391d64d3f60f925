"""Examples from a table of features, or from a folder with one file for each domain."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pyro_dg.datasets.examples import Examples, natural_order
from pyro_dg.datasets.grouping.reading import identifiers_in
from pyro_dg.datasets.precision import has_large_offset, sample_rows
from pyro_dg.datasets.reader import Collected
from pyro_dg.datasets.sources import is_table
from pyro_dg.datasets.tables.files import TableSource, open_table
from pyro_dg.datasets.tables.files.table import shared_layout
from pyro_dg.datasets.tables.formats import (
    ARRAY_SUFFIXES,
    PARQUET_SUFFIXES,
    PLAIN_SUFFIXES,
    SPREADSHEET_SUFFIXES,
    partitions_in,
)
from pyro_dg.datasets.tables.names import SPLITS, one_spelling
from pyro_dg.datasets.vectors import joining
from pyro_dg.datasets.vectors.in_arrays import array_part
from pyro_dg.datasets.vectors.in_tables import Picker, table_parts
from pyro_dg.datasets.vectors.part import Origin, Part
from pyro_dg.datasets.vectors.schema import VectorSchema
from pyro_dg.datasets.vectors.unpacking import unpacked
from pyro_dg.errors import InputError

_PART = re.compile(r"part[-.]\d.*\.parquet$")
"""As Spark, Dask and Arrow name the pieces of one table."""


def read_features(source: TableSource, schema: VectorSchema, pick: Picker) -> Collected:
    """Examples with every picked column, and with categories still as codes."""
    parts, samples = [], []
    for part in read_parts(source, schema, pick):
        samples.append(_sample_of(part))
        parts.append(replace(part, values=part.values.astype(schema.dtype, copy=False)))
    origins = list({part.origin: None for part in parts})
    names, places = joining.joint_columns(origins, parts, schema)
    if mixed := joining.text_in_some_files(parts, places) - set(schema.category_columns):
        as_text = (*schema.category_columns, *sorted(mixed))
        return read_features(source, schema.updated(category_columns=as_text), pick)
    # To read again is rare, and costs less than to hold every table in float64.
    may_widen = not schema.shape and schema.dtype == "float32"
    if may_widen and has_large_offset(_joined_sample(samples, names, places)).any():
        return read_features(source, schema.updated(dtype="float64"), pick)

    def column(role: str) -> list[str]:
        return [cell for part in parts for cell in part.column(role)]

    left_out = {name: why for origin in origins for name, why in origin.left_out.items()}
    if not schema.feature_columns and len(names) > 1:
        counters = joining.counters(parts, names, places)
        left_out |= dict.fromkeys(counters, "numbers the rows")
        places = {o: {n: p for n, p in at.items() if n not in counters} for o, at in places.items()}
        names = tuple(name for name in names if name not in counters)
    described = {
        "labels": one_spelling(column("label"), "class", schema),
        "domains": one_spelling(column("domain"), "domain", schema),
        "groups": one_spelling(column("group"), "group", schema),
        "paths": column("path"),
        "splits": column("split"),
    }
    identifiers = identifiers_in([part.cells for part in parts])
    store, levels = joining.stacked(parts, names, places)
    examples = replace(
        Examples.from_names(store, "vector", **described), features=names, levels=levels
    )
    if not examples.classes:
        name = source if isinstance(source, Path) else origins[0].name
        raise InputError(f"Every label in {name} is empty. Fill in the labels that are known.")
    return Collected(
        examples,
        name=str(source) if isinstance(source, Path) else "the data",
        label_column=origins[0].label_column,
        left_out=left_out,
        settled=_settled(origins),
        identifiers=identifiers,
        layout=shared_layout([origin.layout for origin in origins]),
    )


def read_parts(source: TableSource, schema: VectorSchema, pick: Picker) -> Iterator[Part]:
    if not isinstance(source, Path) or not source.is_dir() or partitions_in(source):
        if isinstance(source, Path) and source.suffix.lower() in ARRAY_SUFFIXES:
            yield array_part(source, schema)
        else:
            yield from table_parts(unpacked(open_table(source, schema), schema), schema, pick)
        return
    files = _files_in(source)
    are_parts = schema.joins_parts and all(_PART.match(file.name) for file in files)
    for file, name in zip(files, distinct_parts(files), strict=True):
        split = SPLITS.get(name.casefold())
        for part in read_parts(file, schema, pick):
            if not are_parts:
                cells = np.full(len(part), split or name, object)
                part.cells.setdefault("split" if split else "domain", cells)
            yield part


def _sample_of(part: Part) -> Part:
    values = part.values[sample_rows(*part.values.shape)].astype(float)
    return replace(part, values=values, cells={})


def _joined_sample(
    samples: list[Part], names: tuple[str, ...], places: joining.Places
) -> np.ndarray:
    store, _ = joining.stacked(samples, names, places)
    return store[sample_rows(*store.shape)]


def holds_tables(folder: Path) -> bool:
    return folder.is_dir() and bool(_tables_in(folder) or partitions_in(folder))


def first_table(source: TableSource) -> TableSource:
    is_folder = isinstance(source, Path) and source.is_dir() and not partitions_in(source)
    return _files_in(source)[0] if is_folder else source


def _tables_in(folder: Path) -> list[Path]:
    """Files such as .dat count only where there are no others, and .txt where there is no more."""
    files = sorted(folder.iterdir(), key=lambda file: natural_order(file.name))
    files = [file for file in files if not file.name.startswith((".", "~$"))]
    is_all_text = len(files) > 1 and all(file.suffix.lower() == ".txt" for file in files)
    plain = tuple(suffix for suffix in PLAIN_SUFFIXES if suffix != ".txt" or is_all_text)
    return list(filter(is_table, files)) or [file for file in files if is_table(file, plain)]


def _files_in(folder: Path) -> list[Path]:
    tables = _tables_in(folder)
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


def distinct_parts(files: Sequence[Path]) -> list[str]:
    """File names without the ending that all share: amazon_SURF_L10.mat is the domain amazon."""
    words = [file.stem.split("_") for file in files]
    while len(files) > 1 and min(map(len, words)) > 1 and len({w[-1] for w in words}) == 1:
        words = [parts[:-1] for parts in words]
    return ["_".join(parts) for parts in words]


def _settled(origins: list[Origin]) -> dict[str, str]:
    marks = {".": "point", ",": "comma"}
    found = {
        "decimal_mark": {marks[origin.decimal_mark] for origin in origins if origin.decimal_mark},
        "date_format": {origin.date_format for origin in origins if origin.date_format},
    }
    return {setting: values.pop() for setting, values in found.items() if len(values) == 1}
