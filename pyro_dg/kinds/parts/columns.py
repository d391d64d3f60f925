"""The parts of a table's row: its columns as the user has them, a column of categories as one."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from pyro_dg.datasets.feeding.batches import Preprocessor
from pyro_dg.datasets.traits import in_words
from pyro_dg.datasets.vectors.feature_columns import FeatureColumns
from pyro_dg.datasets.vectors.schema import VectorSchema
from pyro_dg.kinds.parts.base import BatchOf, Masked, Parts, masking_scaled

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colorizer import Colorizer

_MOST_BARS = 10


class Columns(FeatureColumns, Parts):
    noun = "feature"
    baseline = "a row with every feature at its training mean"

    def __init__(self, schema: VectorSchema):
        super().__init__(schema)
        self.axes = {"feature": self.names}

    def masking(self, stored: Tensor, batch_of: BatchOf) -> Masked:
        batch = batch_of(stored)
        return masking_scaled(batch, torch.zeros_like(batch.x[0]), self.column_of)

    def realistic(self, made_up: np.ndarray, preprocessor: Preprocessor) -> np.ndarray:
        """Each category is drawn as often as training saw it, which is its input's mean."""
        rng, means = np.random.default_rng(0), preprocessor.shift.numpy().clip(0, 1)
        for column in self.levels:
            own = self.inputs_of(column)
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
