"""Texts that come from Python as strings."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyro_dg.datasets.arrays import by_position
from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.tables.formats import PLAIN_SUFFIXES, TABLE_SUFFIXES
from pyro_dg.errors import InputError

_DATA_SUFFIXES = (*TABLE_SUFFIXES, *PLAIN_SUFFIXES, ".zip")


def are_strings(x: Any) -> bool:
    """Whether it is a flat list, array or Series with a string in it."""
    is_flat = isinstance(x, list | tuple) or (getattr(x, "ndim", 0) == 1 and _may_hold_strings(x))
    return is_flat and any(isinstance(item, str) for item in x)


def are_paths(given: Any) -> bool:
    """Strings are texts, unless all name data. A single word alone is more likely a wrong path."""
    if isinstance(given, str):
        return len(given.split()) == 1 or _has_data_suffix(given) or os.path.exists(given)  # noqa: PTH110
    return isinstance(given, os.PathLike) or (
        isinstance(given, list | tuple) and all(map(_names_data, given))
    )


def examples_of(x: Any, first_row: int = 0) -> Examples:
    """None and NaN are blank texts."""
    texts = [x] if isinstance(x, str) else list(x) if np.iterable(x) else []
    if not texts:
        raise InputError("There are no texts. Give a list with a string for each example.")
    for row, text in enumerate(texts):
        if not (isinstance(text, str) or pd.isna(text) is True):
            raise InputError(
                f"Example {first_row + row} is of the type {type(text).__name__}, and no text. "
                "Give a list with a string for each example, or a DataFrame."
            )
    examples = by_position(np.empty((len(texts), 0), np.float32), "text", first_row)
    own = [str(text) if isinstance(text, str) else "" for text in texts]
    return replace(examples, texts=np.array(own, object))


def _may_hold_strings(x: Any) -> bool:
    return getattr(x.dtype, "kind", "") in ("O", "U", "T")


def _has_data_suffix(name: str) -> bool:
    return name.lower().endswith(_DATA_SUFFIXES)


def _names_data(item: Any) -> bool:
    if not isinstance(item, str):
        return isinstance(item, os.PathLike)
    is_like_a_path = _has_data_suffix(item) or bool(os.path.dirname(item).strip("./"))  # noqa: PTH120
    return is_like_a_path and os.path.exists(os.path.expanduser(item))  # noqa: PTH110, PTH111
