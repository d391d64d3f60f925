"""Examples from a file of feature vectors, or from a folder with one file for each domain."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pyro_dg.datasets.examples import Examples, natural_order
from pyro_dg.datasets.tables.array_features import read_array_features
from pyro_dg.datasets.tables.columns import Columns
from pyro_dg.datasets.tables.feature_file import FeatureFile
from pyro_dg.datasets.tables.formats import ARRAY_SUFFIXES, SPREADSHEET_SUFFIXES, TABLE_SUFFIXES
from pyro_dg.datasets.tables.names import SPLITS, one_spelling
from pyro_dg.datasets.tables.settings import TableSettings
from pyro_dg.datasets.tables.text_features import read_text_features
from pyro_dg.errors import InputError


def read_features(path: Path, settings: TableSettings, *, labelled: bool = True) -> Examples:
    """Read feature vectors. Unless `labelled`, any column but the features may be absent."""
    files = _files_in(path) if path.is_dir() else [path]
    sheets = [_read_sheet(file, settings, labelled) for file in files]
    if path.is_dir():
        for sheet, name in zip(sheets, _distinct_parts(files), strict=True):
            split = SPLITS.get(name.casefold())
            sheet.cells.setdefault("split" if split else "domain", [split or name] * len(sheet))

    def column(role: str) -> list[str]:
        return [cell for sheet in sheets for cell in sheet.cells.get(role, [""] * len(sheet))]

    places = (f"{sheet.path.name}#{row + 1}" for sheet in sheets for row in range(len(sheet)))
    examples = Examples.from_names(
        np.concatenate([_aligned(sheet, sheets[0], settings) for sheet in sheets]),
        labels=one_spelling(column("label"), "class"),
        domains=one_spelling(column("domain"), "domain"),
        paths=[name or place for name, place in zip(column("path"), places, strict=True)],
        groups=one_spelling(column("group"), "group"),
        splits=column("split"),
    )
    if labelled and not examples.classes:
        raise InputError(f"Every label in {path} is empty. Fill in the labels that are known.")
    return replace(examples, features=sheets[0].features)


def _read_sheet(path: Path, settings: TableSettings, labelled: bool) -> FeatureFile:
    read = read_array_features if path.suffix.lower() in ARRAY_SUFFIXES else read_text_features
    return read(path, settings, labelled=labelled)


def _files_in(folder: Path) -> list[Path]:
    tables = [
        file
        for file in sorted(folder.iterdir(), key=lambda file: natural_order(file.name))
        if file.suffix.lower() in TABLE_SUFFIXES and not file.name.startswith((".", "~$"))
    ]
    exported = {file.stem for file in tables if file.suffix.lower() not in SPREADSHEET_SUFFIXES}
    files: dict[str, Path] = {}
    for file in tables:
        if file.suffix.lower() in SPREADSHEET_SUFFIXES and file.stem in exported:
            continue
        if files.setdefault(file.stem, file) != file:
            raise InputError(
                f"{folder} has both {files[file.stem].name} and {file.name}. "
                "Keep one file for each domain."
            )
    if not files:
        raise InputError(f"{folder} has no .csv, .tsv, .npz or .mat file. Check the path.")
    return list(files.values())


def _distinct_parts(files: Sequence[Path]) -> list[str]:
    """File names without the ending that all share: amazon_SURF_L10.mat is the domain amazon."""
    words = [file.stem.split("_") for file in files]
    while len(files) > 1 and min(map(len, words)) > 1 and len({w[-1] for w in words}) == 1:
        words = [parts[:-1] for parts in words]
    return ["_".join(parts) for parts in words]


def _aligned(sheet: FeatureFile, first: FeatureFile, settings: TableSettings) -> np.ndarray:
    """A file's values, with the columns in the order of the first file's."""
    if sheet.values.shape[1] != first.values.shape[1]:
        raise InputError(
            f"{sheet.path} has {sheet.values.shape[1]} features, but {first.path} has "
            f"{first.values.shape[1]}. Give every file the same columns, or choose them with "
            "--set feature_columns=A,B."
        )
    if not sheet.features or first.features in ((), sheet.features):
        return sheet.values
    columns = Columns(sheet.path, sheet.features, settings)
    return sheet.values[:, [columns.index(name) for name in first.features]]
