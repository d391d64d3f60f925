"""Features in Python's own forms: arrays, DataFrames, Series, dicts and records."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyro_dg.datasets.arrays import by_rank
from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.vectors.encoding import Encoder, are_positions
from pyro_dg.datasets.vectors.part import coded
from pyro_dg.datasets.vectors.schema import VectorSchema
from pyro_dg.datasets.vectors.unpacking import unpacked_frame
from pyro_dg.errors import InputError


def examples_of(x: Any, first_row: int) -> Examples:
    """A DataFrame's columns name the features, by words or by numbers that do not repeat."""
    x, levels = _with_text_as_codes(unpacked_frame(x)) if isinstance(x, pd.DataFrame) else (x, {})
    columns = list(getattr(x, "columns", ()))
    names = tuple(map(str, columns))
    is_named = len(set(names)) == len(names) or list(names) == columns
    return replace(by_rank(x, first_row), features=names if is_named else (), levels=levels)


def without_mere_positions(examples: Examples, draft: VectorSchema) -> Examples:
    """A DataFrame that was made of an array trains as that array does."""
    are_used = draft.feature_columns or draft.category_columns or draft.ignore_columns
    if are_used or examples.levels or not are_positions(examples.features):
        return examples
    return replace(examples, features=())


def _with_text_as_codes(frame: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, tuple[str, ...]]]:
    """Which of these columns hold categories is decided once the sources are known."""
    levels, numbers = {}, frame.copy(deep=False)
    for place, (name, dtype) in enumerate(frame.dtypes.items()):
        if isinstance(dtype, np.dtype) and dtype.kind in "biufc":
            continue
        column = frame.iloc[:, place]
        with suppress(TypeError, ValueError):
            if dtype.kind not in "mM":
                numbers.isetitem(place, column.to_numpy(float, na_value=np.nan))
                continue
        codes, levels[str(name)] = coded(column)
        numbers.isetitem(place, codes)
    return numbers.rename(columns=str) if levels else numbers, levels


def _has_names(row: pd.Series, schema: VectorSchema) -> bool:
    """Whether its index holds words, or numbers that the run's columns have."""
    names = tuple(map(str, row.index))
    is_known = Encoder(schema, "").knows_any(names) or schema.numbered_places(names)
    return bool(is_known) or any(isinstance(name, str) for name in row.index)


def with_named_columns(inputs: Any, schema: VectorSchema) -> pd.DataFrame | None:
    """`inputs` as a DataFrame, if its columns have names."""
    if isinstance(inputs, pd.Series) and _has_names(inputs, schema):
        inputs = inputs.to_dict()
    if isinstance(inputs, Mapping):
        is_one_row = not any(map(pd.api.types.is_list_like, inputs.values()))
        inputs = [inputs] if is_one_row else dict(inputs)
    elif hasattr(inputs, "to_pandas"):  # Polars, Arrow
        inputs = inputs.to_pandas()
    is_records = isinstance(inputs, list | tuple) and inputs
    if is_records and isinstance(inputs[0], Mapping | pd.Series):
        inputs = [dict(row) for row in inputs]
    elif isinstance(inputs, np.ndarray | np.void) and inputs.dtype.names:
        inputs = np.atleast_1d(inputs)
    elif not isinstance(inputs, pd.DataFrame | dict):
        return None
    try:
        return pd.DataFrame(inputs)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The inputs are no table ({error}). Give columns of one length."
        ) from None
