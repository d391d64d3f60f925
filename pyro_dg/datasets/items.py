"""A source that gives one item at a time, as readers know a torch Dataset without torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from pyro_dg.datasets.examples import Examples, Shape
from pyro_dg.datasets.schema import Schema
from pyro_dg.datasets.torch_names import Origin


class Items(ABC):
    first_input: Any
    """It tells the kind."""
    origins: list[Origin]
    """One for each item, once they are copied."""

    @abstractmethod
    def copied(self, convert: Callable[[Any, int, Shape], np.ndarray], schema: Schema) -> Examples:
        """`convert` takes an input, its index, and the shape that the first one has got."""
