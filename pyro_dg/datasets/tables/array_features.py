"""Feature vectors in a NumPy .npz or MATLAB .mat file."""

from pathlib import Path

import numpy as np

from pyro_dg.console import log
from pyro_dg.datasets.tables.array_files import load_variables
from pyro_dg.datasets.tables.columns import Columns, loose
from pyro_dg.datasets.tables.feature_file import FeatureFile
from pyro_dg.datasets.tables.names import split_name
from pyro_dg.datasets.tables.settings import TableSettings
from pyro_dg.datasets.tables.text import clean
from pyro_dg.errors import InputError, listed

_MATRIX_NAMES = ("x", "features", "fts", "feas", "fea", "embeddings", "data")
_NUMBER_KINDS = "biuf"


def read_array_features(path: Path, settings: TableSettings, *, labelled: bool) -> FeatureFile:
    variables = load_variables(path)
    arrays = list(variables.values())
    columns = Columns(path, list(variables), settings)
    roles = columns.roles(strict=labelled)
    matrix = _matrix_index(columns, arrays, set(roles.values()))
    values = arrays[matrix]
    cells = {role: _as_text(path, columns.names[i], arrays[i]) for role, i in roles.items()}
    if "label" not in cells and _ends_in_labels(path, columns.names[matrix], values, settings):
        values, cells["label"] = values[:, :-1], _as_text(path, "data", values[:, -1])
    if labelled and "label" not in cells:
        raise columns.missing("label")
    if len(values) != len(cells.get("label", values)) == values.shape[1]:
        values = values.T  # MATLAB code often keeps an example in each column
    for role, index in roles.items():
        if len(cells[role]) != len(values):
            raise InputError(
                f"In {path}, {columns.names[index]!r} has {len(cells[role])} entries for "
                f"{len(values)} rows of features. Save one entry for each row."
            )
    if "split" in cells:
        cells["split"] = [split_name(cell, str(path)) for cell in cells["split"]]
    named = [_as_text(path, "feature_names", arrays[i]) for i in columns.matches("feature_names")]
    values, features = _chosen(path, values, tuple(named[0]) if named else (), settings)
    return FeatureFile(path, _finite_floats(path, values, features), features, cells)


def _matrix_index(columns: Columns, arrays: list[np.ndarray], taken: set[int]) -> int:
    matrices = [
        index
        for index, array in enumerate(arrays)
        if index not in taken | columns.ignored
        and array.ndim == 2
        and array.size
        and array.dtype.kind in _NUMBER_KINDS
    ]
    found = [i for i in matrices if loose(columns.names[i]) in _MATRIX_NAMES]
    found = found or [i for i in matrices if min(arrays[i].shape) > 1]
    if len(found) != 1:
        shapes = (f"{name} {a.shape}" for name, a in zip(columns.names, arrays, strict=True))
        raise InputError(
            f"{columns.path} must hold one matrix of numbers, but has: "
            f"{listed(shapes) or 'nothing'}. Save it as 'features', with a row for each example."
        )
    return found[0]


def _ends_in_labels(path: Path, name: str, values: np.ndarray, settings: TableSettings) -> bool:
    """Whether this is the layout of VLCS's DeCAF files: `data`, with labels from 1 last."""
    if path.suffix.lower() != ".mat" or name != "data":
        return False
    last = values[:, -1]
    has_spare_column = values.shape[1] > max(len(settings.feature_columns), 1)
    return has_spare_column and bool(((last >= 1) & (last == np.round(last))).all())


def _as_text(path: Path, name: str, array: np.ndarray) -> list[str]:
    if array.size != max(array.shape, default=1):
        raise InputError(
            f"In {path}, {name!r} has the shape {array.shape}. Save it as a vector with one "
            "entry for each row; for one-hot labels, save their argmax."
        )
    cells = [_entry_text(entry) for entry in array.ravel().tolist()]
    if array.dtype.kind in _NUMBER_KINDS and "-1" in cells and set(cells) != {"-1", "1"}:
        log.warning("%s: -1 in %r is read as unknown. If it is a name, save text.", path, name)
        return ["" if cell == "-1" else cell for cell in cells]
    return cells


def _entry_text(entry: object) -> str:
    if isinstance(entry, np.ndarray):  # a cell of a MATLAB cell array
        return "".join(map(_entry_text, entry.ravel().tolist()))
    if isinstance(entry, bytes):
        return clean(entry.decode(errors="backslashreplace"))
    if isinstance(entry, float):
        return "" if np.isnan(entry) else str(int(entry) if entry.is_integer() else entry)
    return clean(str(entry))


def _chosen(
    path: Path, values: np.ndarray, names: tuple[str, ...], settings: TableSettings
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Apply `feature_columns`. Columns without names can only be taken as they come."""
    wanted = settings.feature_columns
    expected = len(names or wanted)
    if expected and expected != values.shape[1]:
        raise InputError(
            f"{path} has {values.shape[1]} features, but {expected} are named. "
            "Save the name of every column as 'feature_names'."
        )
    if not names:
        return values, wanted
    columns = Columns(path, names, settings)
    kept = [name for i, name in enumerate(names) if i not in columns.ignored]
    order = [columns.index(name) for name in wanted or kept]
    return values[:, order], tuple(names[index] for index in order)


def _finite_floats(path: Path, values: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
    with np.errstate(over="ignore"):
        floats = np.ascontiguousarray(values, dtype=np.float32)
    finite = np.isfinite(floats)
    if not finite.all():
        row, column = divmod(int(finite.argmin()), floats.shape[1])
        raise InputError(
            f"{path}, row {row + 1}, column {names[column] if names else column + 1} (counting "
            f"from 1): {values[row, column]} is missing, infinite or too large. "
            "Correct the value or remove the row."
        )
    return floats
