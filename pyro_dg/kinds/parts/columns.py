"""The parts of a table's row: its columns as the user has them, a column of categories as one."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from pyro_dg.datasets.feeding.batches import Preprocessor
from pyro_dg.datasets.traits import Traits, in_words
from pyro_dg.datasets.vectors.encoding import levels_with_an_input
from pyro_dg.datasets.vectors.schema import VectorSchema
from pyro_dg.kinds.parts.base import BatchOf, Masked, Parts, masking_scaled

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colorizer import Colorizer

_MOST_BARS = 10


class Columns(Parts):
    noun = "feature"
    baseline = "a row with every feature at its training mean"

    def __init__(self, schema: VectorSchema):
        self.names = list(schema.feature_columns) or numbered_features(schema.shape[0])
        self.axes = {"feature": self.names}
        self.levels: dict[int, tuple[str, ...]] = {}
        """For each column of categories: what all zeros mean, and then each of its inputs."""
        for column, name in enumerate(self.names):
            if levels := schema.categories.get(name):
                of_zeros = {1: "(empty)", 2: levels[0]}.get(len(levels), "(new category)")
                self.levels[column] = (of_zeros, *levels_with_an_input(levels))
        widths = np.ones(len(self.names), int)
        widths[list(self.levels)] = [len(levels) - 1 for levels in self.levels.values()]
        self.column_of = np.repeat(np.arange(len(widths)), widths)
        self.starts = widths.cumsum() - widths

    def masking(self, stored: Tensor, batch_of: BatchOf) -> Masked:
        batch = batch_of(stored)
        return masking_scaled(batch, torch.zeros_like(batch.x[0]), self.column_of)

    def values(self, inputs: np.ndarray) -> Traits:
        values = inputs[:, self.starts]
        for column, levels in self.levels.items():
            own = inputs[:, self._inputs_of(column)]
            values[:, column] = (own.round().clip(0, 1) * np.arange(1, len(levels))).max(1)
        return Traits(self.names, values, self.levels)

    def realistic(self, made_up: np.ndarray, preprocessor: Preprocessor) -> np.ndarray:
        """Each category is drawn as often as training saw it, which is its input's mean."""
        rng, means = np.random.default_rng(0), preprocessor.shift.numpy().clip(0, 1)
        for column in self.levels:
            own = self._inputs_of(column)
            drawn = means[own].cumsum().searchsorted(rng.random(len(made_up)))
            made_up[:, own] = drawn[:, None] == np.arange(own.stop - own.start)
        return made_up

    def draw(
        self, axes: "Axes", amounts: np.ndarray, colours: "Colorizer", stored: np.ndarray | None
    ) -> None:
        from pyro_dg.plotting import GREY, label

        shown = np.argsort(-np.abs(amounts), kind="stable")[:_MOST_BARS]
        names = [label(self.names[column]) for column in shown]
        if stored is not None:
            row = self.values(stored[None])
            values = (in_words(row.readable(column, row.values[0, column])) for column in shown)
            names = [self.bar_name(k, value) for k, value in zip(shown, values, strict=True)]
            shown, names = shown[np.array(names) != ""], list(filter(None, names))
        low, high = colours.get_clim()
        colour = colours.to_rgba(np.sign(amounts[shown]) * 0.8 * high)
        axes.barh(range(len(shown)), amounts[shown], color=colour, tick_label=names)
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.set(xlim=(1.05 * low, 1.05 * high))
        axes.locator_params(axis="x", nbins=4)
        axes.invert_yaxis()

    def bar_name(self, column: int, value: str) -> str:
        """Empty for a part that this input lacks."""
        from pyro_dg.plotting import label

        return f"{label(self.names[column])} = {label(value, 14)}"

    def _inputs_of(self, column: int) -> slice:
        return slice(self.starts[column], self.starts[column] + len(self.levels[column]) - 1)


def numbered_features(count: int) -> list[str]:
    return [f"feature {place + 1}" for place in range(count)]
