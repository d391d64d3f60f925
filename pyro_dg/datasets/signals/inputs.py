"""Reading new signals for prediction, just as the training data was read."""

from collections.abc import Iterator, Sequence
from typing import Any

from pyro_dg.datasets.arrays import as_numpy, as_signals
from pyro_dg.datasets.examples import Examples, Shape
from pyro_dg.datasets.inputs import CHUNK, named_by_position, other_inputs, starts_of_chunks
from pyro_dg.datasets.settings import DataSettings


def read_signal_inputs(
    inputs: Any, settings: DataSettings, shape: Shape, classes: Sequence[str]
) -> Iterator[Examples]:
    """`inputs` is examples or an array."""
    if isinstance(inputs, Examples):
        yield from _checked(inputs, shape, "the data")
        return
    array = as_numpy(inputs, "the inputs")
    array = array[None] if array.shape == shape else array
    for start in starts_of_chunks(array):
        x = as_signals(array[start : start + CHUNK], first_row=start)
        yield from _checked(named_by_position(x, start), shape, "the array")


def _checked(examples: Examples, shape: Shape, source: str) -> Iterator[Examples]:
    if examples.shape != shape:
        raise other_inputs(examples.shape, shape, source)
    return examples.in_chunks(CHUNK)
