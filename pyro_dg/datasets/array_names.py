"""Labels, domains and groups that are given as arrays, tensors or lists."""

from numbers import Integral
from typing import Any

import numpy as np

from pyro_dg.console import log
from pyro_dg.datasets.arrays import as_numpy
from pyro_dg.datasets.examples import UNKNOWN
from pyro_dg.datasets.labels.classes import MINUS_ONE
from pyro_dg.errors import InputError


def as_names(values: Any, what: str, count: int, are_labels: bool = False) -> list[str] | None:
    """One name per example, with "" for unknown. Among labels, -1 is left open as MINUS_ONE."""
    if values is None:
        return None
    is_plain = isinstance(values, list | tuple)  # NumPy would turn ["a", -1] into ["a", "-1"].
    column = np.array([_item(value) for value in values], object) if is_plain else None
    column = as_numpy(values, what) if column is None else column
    if column.shape not in ((count,), (count, 1)):
        raise InputError(
            f"{what} has the shape {list(column.shape)}, but x holds {count:,} examples. "
            "Give one value per example; turn one-hot rows into labels with argmax."
        )
    names = [_name(value) for value in column.ravel()]
    if are_labels:
        return names
    if hidden := names.count(MINUS_ONE):
        log.warning(
            "In %s, -1 means unknown, and %d of %d examples have it. If it is a name like the "
            "others, give them all as text, as with astype(str).",
            *(what, hidden, count),
        )
    return ["" if name == MINUS_ONE else name for name in names]


def _item(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _name(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    if isinstance(value, float | np.floating):
        if np.isnan(value):
            return ""
        value = int(value) if float(value).is_integer() else value
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return ""
    return MINUS_ONE if isinstance(value, Integral) and value == UNKNOWN else str(value).strip()
