"""What `explain` asks of a kind of input."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import torch
from torch import Tensor

from pyro_dg.datasets.examples import UNKNOWN, Examples, Shape
from pyro_dg.datasets.feeding.batches import Batch, Preprocessor
from pyro_dg.datasets.traits import Traits

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colorizer import Colorizer

BatchOf = Callable[[Tensor], Batch]
"""From stored inputs to what the networks see."""
Masked = Callable[[Tensor, Tensor], Batch]
"""Takes rows [n] and a mask [n, parts]: 1 keeps a part, and 0 puts the baseline in its place."""


class Parts(ABC):
    """The parts of one run's inputs, which lie on a grid."""

    noun: ClassVar[str]
    baseline: ClassVar[str]
    """In words: the input that is left when no part is kept."""
    axes: dict[str, list[str]]
    """The name of each axis of the grid, and of each place along it."""
    panel_inches: ClassVar[tuple[float, float]] = (4.4, 3.0)
    rows_are_groups: ClassVar[bool] = False
    """Whether the total of each row of the grid is of interest too, as a channel's is."""
    is_costly: ClassVar[bool] = False
    """Whether masking takes so long that a sample of inputs should be small."""

    @property
    def shape(self) -> Shape:
        return tuple(map(len, self.axes.values()))

    def __len__(self) -> int:
        return math.prod(self.shape)

    def name(self, part: int) -> str:
        places = np.unravel_index(part, self.shape)
        return ", ".join(names[k] for names, k in zip(self.axes.values(), places, strict=True))

    def coarser(self) -> "Parts":
        """For slow networks. With few passes, fewer parts get truer values."""
        return self

    def finer(self) -> "Parts":
        """For inputs that a user gives, where parts may differ from one input to the next."""
        return self

    def inputs(self, examples: Examples) -> np.ndarray:
        """The stored inputs, as the methods below take them."""
        return examples.inputs()

    @abstractmethod
    def masking(self, stored: Tensor, batch_of: BatchOf) -> Masked: ...

    def values(self, inputs: np.ndarray) -> Traits | None:
        """Of stored inputs, if a part has one value."""
        return None

    def realistic(self, made_up: np.ndarray, preprocessor: Preprocessor) -> np.ndarray:
        """The kind's made-up inputs, with only such values as a part can have."""
        return made_up

    @abstractmethod
    def draw(
        self, axes: "Axes", amounts: np.ndarray, colours: "Colorizer", stored: np.ndarray | None
    ) -> None:
        """An amount for each part, in the shape of the grid, with the input if there is one."""


def masking_scaled(batch: Batch, baseline: Tensor, part_of: np.ndarray) -> Masked:
    """For a kind whose `x` is its `x_aug`. `part_of` names the part of each of its numbers."""
    x, index = batch.x[0], torch.as_tensor(part_of, device=batch.x.device)

    def masked(rows: Tensor, mask: Tensor) -> Batch:
        kept = torch.lerp(baseline[rows], x[rows], mask[:, index])[None]
        unknown = torch.full_like(rows, UNKNOWN)[None]
        linear = None if batch.x_linear is None else batch.x_linear[:, rows] * mask[:, index]
        return replace(batch, x=kept, x_aug=kept, y=unknown, d=unknown, x_linear=linear)

    return masked


def edges(length: int, count: int) -> np.ndarray:
    """Of `count` stretches, nearly equal, that divide a length."""
    return -(-np.arange(count + 1) * length // count)


def stretch_of(length: int, count: int) -> np.ndarray:
    """For each place, which stretch of `edges` it lies in."""
    return np.arange(length) * count // length


def stretch_names(what: str, length: int, count: int) -> list[str]:
    """Places are counted from 0, and both ends are included."""
    ends = edges(length, count)
    return [f"{what} {start}-{end - 1}" for start, end in pairwise(ends)]
