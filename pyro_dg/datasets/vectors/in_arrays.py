"""Feature vectors in a NumPy .npz or MATLAB .mat file."""

from pathlib import Path

import numpy as np
import pandas as pd

from pyro_dg.console import log
from pyro_dg.datasets.grouping.reading import identifier_variables
from pyro_dg.datasets.labels.classes import MINUS_ONE
from pyro_dg.datasets.labels.finding import roles_of_variables
from pyro_dg.datasets.precision import exact_dtype
from pyro_dg.datasets.tables.array_files import load_variables
from pyro_dg.datasets.tables.cells import text_of
from pyro_dg.datasets.tables.columns import Columns, TableSchema, loose
from pyro_dg.datasets.tables.files.typed import FrameTable
from pyro_dg.datasets.tables.roles import RoleReader
from pyro_dg.datasets.vectors.part import Origin, Part, named_rows
from pyro_dg.errors import InputError, listed

_MATRIX_NAMES = ("x", "features", "fts", "feas", "fea", "embeddings", "data")
_NUMBER_KINDS = "biuf"


def array_part(path: Path, schema: TableSchema) -> Part:
    variables = load_variables(path)
    arrays = list(variables.values())
    columns = Columns(path, list(variables), schema)
    roles = roles_of_variables(columns, arrays)
    if schema.has_optional_roles:
        roles.pop("split", None)
    matrix = _matrix_index(columns, arrays, set(roles.values()))
    values = arrays[matrix]
    cells = {role: _as_text(path, columns.names[i], arrays[i], role) for role, i in roles.items()}
    if "label" not in cells and _ends_in_labels(path, columns.names[matrix], values, schema):
        values, cells["label"] = values[:, :-1], _as_text(path, "data", values[:, -1])
    if "label" not in cells and not schema.has_optional_roles:
        raise columns.missing("label")
    if len(values) != len(cells.get("label", values)) == values.shape[1]:
        values = values.T  # MATLAB code often keeps an example in each column
    for role, index in roles.items():
        if len(cells[role]) != len(values):
            raise InputError(
                f"In {path}, {columns.names[index]!r} has {len(cells[role])} entries for "
                f"{len(values)} rows of features. Save one entry for each row."
            )
    named = [_as_text(path, "feature_names", arrays[i]) for i in columns.matches("feature_names")]
    features = tuple(named[0]) if named else ()
    if features and len(features) != values.shape[1]:
        raise InputError(
            f"{path} has {values.shape[1]} features, but {len(features)} are named. "
            "Save the name of every column as 'feature_names'."
        )
    described = pd.DataFrame(cells, index=range(len(values)), dtype=object)
    table = FrameTable(described, schema.updated(decimal_mark="point"), path)
    role_reader = RoleReader(table, {role: i for i, role in enumerate(cells)})
    by_role = role_reader.cells(next(table.parse(len(values), (), ".")))
    by_role |= identifier_variables(columns, arrays, roles | {"features": matrix}, len(values))
    label = columns.names[roles.get("label", matrix)] if "label" in cells else None
    origin = Origin(str(path), features, label, date_format=role_reader.date_format, is_table=False)
    return Part(
        origin, _floats(path, values, features), named_rows(by_role, path.name, 0, len(values))
    )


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
            f"{listed(shapes) or 'nothing'}. Save it as 'features', with a row for each example. "
            "For an array [N, channels, time], use --set kind=signal."
        )
    return found[0]


def _ends_in_labels(path: Path, name: str, values: np.ndarray, schema: TableSchema) -> bool:
    """Whether this is the layout of VLCS's DeCAF files: `data`, with labels from 1 last."""
    if path.suffix.lower() != ".mat" or name != "data":
        return False
    last = values[:, -1]
    has_spare_column = values.shape[1] > max(len(schema.feature_columns), 1)
    return has_spare_column and bool(((last >= 1) & (last == np.round(last))).all())


def _as_text(path: Path, name: str, array: np.ndarray, role: str = "") -> list[str]:
    if array.size != max(array.shape, default=1):
        raise InputError(
            f"In {path}, {name!r} has the shape {array.shape}. Save it as a vector with one "
            "entry for each row; for one-hot labels, save their argmax."
        )
    cells = [_entry_text(entry) for entry in array.ravel().tolist()]
    if array.dtype.kind not in _NUMBER_KINDS:
        return cells
    if role == "label":
        return [MINUS_ONE if cell == "-1" else cell for cell in cells]
    if "-1" in cells and set(cells) != {"-1", "1"}:
        log.warning("%s: -1 in %r is read as unknown. If it is a name, save text.", path, name)
        return ["" if cell == "-1" else cell for cell in cells]
    return cells


def _entry_text(entry: object) -> str:
    if isinstance(entry, np.ndarray):  # a cell of a MATLAB cell array
        return "".join(map(_entry_text, entry.ravel().tolist()))
    return text_of(entry)


def _floats(path: Path, values: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
    floats: np.ndarray = np.ascontiguousarray(values, exact_dtype(values))
    largest = np.finfo(np.float32).max
    if (is_infinite := (floats > largest) | (floats < -largest)).any():
        row, column = divmod(int(is_infinite.argmax()), floats.shape[1])
        raise InputError(
            f"{path}, row {row + 1}, column {names[column] if names else column + 1} (counting "
            f"from 1): {values[row, column]} is infinite or too large. "
            "Correct the value, or make it NaN."
        )
    return floats
