"""Reading new feature vectors for prediction, just as the training data was read."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pyro_dg.datasets.arrays import as_numpy, as_store
from pyro_dg.datasets.examples import Examples, Shape
from pyro_dg.datasets.inputs import (
    CHUNK,
    as_paths,
    named_by_position,
    other_inputs,
    starts_of_chunks,
)
from pyro_dg.datasets.paths import is_table
from pyro_dg.datasets.settings import DataSettings
from pyro_dg.datasets.tables.features import read_features
from pyro_dg.errors import InputError, listed


def read_vector_inputs(inputs: Any, settings: DataSettings, shape: Shape) -> Iterator[Examples]:
    """`inputs` is examples, one or more tables or folders of them, a DataFrame or an array."""
    inputs = list(inputs) if isinstance(inputs, Iterator) else inputs
    if isinstance(inputs, Examples):
        yield from _checked(_in_training_order(inputs, settings), shape, "the data")
    elif paths := as_paths(inputs):
        for path in paths:
            yield from _checked(_from_table(path, settings), shape, str(path))
    else:
        yield from _from_array(inputs, settings, shape)


def _checked(examples: Examples, shape: Shape, source: str) -> Iterator[Examples]:
    if examples.shape != shape:
        raise other_inputs(examples.shape, shape, source)
    return examples.in_chunks(CHUNK)


def _in_training_order(examples: Examples, settings: DataSettings) -> Examples:
    """Match the columns by name, if the examples name all those that were trained on."""
    names, wanted = examples.features, settings.feature_columns
    if not wanted or names == wanted or not set(wanted) <= set(names):
        return examples
    places = {name: place for place, name in enumerate(names)}
    store = examples.store[:, [places[name] for name in wanted]]
    return replace(examples, store=store, features=wanted)


def _from_table(path: Path, settings: DataSettings) -> Examples:
    if not any(map(is_table, path.iterdir() if path.is_dir() else [path])):
        fault = "holds no table" if path.is_dir() else "is not a table"
        raise InputError(
            f"This run reads feature vectors, but {path} {fault}. "
            "Give a .csv, .tsv, .npz or .mat file."
        )
    return read_features(path, settings, labelled=False)


def _from_array(inputs: Any, settings: DataSettings, shape: Shape) -> Iterator[Examples]:
    if settings.feature_columns and hasattr(inputs, "columns"):
        if absent := [name for name in settings.feature_columns if name not in inputs.columns]:
            raise InputError(f"The table lacks the columns {listed(absent)}. Add them.")
        inputs = inputs[list(settings.feature_columns)]
    array = as_numpy(inputs, "the inputs")
    if array.shape == shape:
        array = array[None]
    for start in starts_of_chunks(array):
        x = np.array(as_store(array[start : start + CHUNK], first_row=start), order="C")
        yield from _checked(named_by_position(x, start), shape, "the array")
