"""Reading new feature vectors for prediction, just as the training data was read."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pyro_dg.datasets.arrays import as_numpy, as_store, is_sparse
from pyro_dg.datasets.examples import Examples, Shape
from pyro_dg.datasets.in_memory import is_torch_dataset, new_torch_inputs
from pyro_dg.datasets.inputs import (
    CHUNK,
    as_paths,
    named_by_position,
    other_inputs,
    starts_of_chunks,
)
from pyro_dg.datasets.paths import is_table
from pyro_dg.datasets.settings import DataSettings
from pyro_dg.datasets.tables.features.encoding import Encoder
from pyro_dg.datasets.tables.features.reading import read_parts
from pyro_dg.datasets.tables.files import FRAME_NAME, Source
from pyro_dg.datasets.tables.formats import PLAIN_SUFFIXES
from pyro_dg.datasets.tables.names import Spelling
from pyro_dg.errors import InputError


def read_vector_inputs(
    inputs: Any, settings: DataSettings, shape: Shape, classes: Sequence[str]
) -> Iterator[Examples]:
    """`inputs` is examples, tables or folders of them, anything with named columns, or an array."""
    inputs = new_torch_inputs(inputs, settings, shape) if is_torch_dataset(inputs) else inputs
    inputs = list(inputs) if isinstance(inputs, Iterator) else inputs
    spellings = {"label": Spelling(classes), "domain": Spelling(), "group": Spelling()}
    if isinstance(inputs, Examples):
        yield from _from_examples(inputs, settings, shape)
    elif paths := as_paths(inputs):
        for path in paths:
            _require_table(path)
            yield from _from_table(path, settings, shape, spellings)
    elif (frame := _named_columns(inputs, settings, shape)) is not None:
        yield from _from_table(frame, settings, shape, spellings)
    else:
        yield from _from_array(inputs, settings, shape)


def _checked(examples: Examples, shape: Shape, source: str) -> Iterator[Examples]:
    if examples.shape != shape:
        raise other_inputs(examples.shape, shape, source)
    return examples.in_chunks(CHUNK)


def _from_examples(examples: Examples, settings: DataSettings, shape: Shape) -> Iterator[Examples]:
    encode = Encoder(settings, "the data")
    is_renamed = examples.shape == shape and not encode.knows_any(examples.features)
    if examples.kind == "vector" and not is_renamed:
        examples = encode(examples)
    yield from _checked(examples, shape, "the data")
    encode.note()


def _require_table(path: Path) -> None:
    if path.is_dir() and not any(map(is_table, path.iterdir())):
        fault = "holds no table"
    elif not path.is_dir() and not is_table(path) and path.suffix.lower() not in PLAIN_SUFFIXES:
        fault = "is not a table"
    else:
        return
    raise InputError(
        f"This run reads feature vectors, but {path} {fault}. "
        "Give a .csv, .tsv, .xlsx, .parquet, .npz or .mat file."
    )


def _from_table(
    source: Source, settings: DataSettings, shape: Shape, spellings: dict[str, Spelling]
) -> Iterator[Examples]:
    name = str(source) if isinstance(source, Path) else FRAME_NAME
    encode = Encoder(settings, name)
    for part in read_parts(source, settings, labelled=False):
        labels, domains, groups = (spell(part.column(role)) for role, spell in spellings.items())
        examples = Examples.from_names(
            part.values,
            "vector",
            labels=labels,
            domains=domains,
            groups=groups,
            paths=part.column("path"),
        )
        examples = replace(examples, features=part.origin.features, levels=part.levels)
        if not settings.feature_columns and examples.shape != shape and examples.features:
            examples = _without_counters(examples)
        yield from _checked(encode(examples), shape, name)
    encode.note()


def _without_counters(examples: Examples) -> Examples:
    """A run on unnamed columns takes all of a table's numbers, but for those that count rows."""
    is_counter = (np.diff(examples.store, axis=0) == 1).all(axis=0) & (len(examples) > 1)
    return replace(examples, store=examples.store[:, ~is_counter], features=())


def _named_columns(inputs: Any, settings: DataSettings, shape: Shape) -> pd.DataFrame | None:
    """`inputs` as a DataFrame, if its columns have names that are worth matching."""
    if isinstance(inputs, pd.Series):
        inputs = inputs.to_dict() if any(isinstance(name, str) for name in inputs.index) else None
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
        frame = pd.DataFrame(inputs)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The inputs are no table ({error}). Give columns of one length."
        ) from None
    # A run on unnamed columns takes just as many as they come, whatever they are called.
    return None if not settings.feature_columns and frame.shape[1:] == shape else frame


def _from_array(inputs: Any, settings: DataSettings, shape: Shape) -> Iterator[Examples]:
    array = inputs.tocsr() if is_sparse(inputs) else as_numpy(inputs, "the inputs")
    if array.shape == shape:
        array = array.reshape(1, -1)
    for start in starts_of_chunks(array):
        x = np.array(as_store(array[start : start + CHUNK], first_row=start), order="C")
        examples = Encoder(settings, "the array")(named_by_position(x, start))
        yield from _checked(examples, shape, "the array")
