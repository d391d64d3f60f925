"""From a vector back to the columns as the user has them, a column of categories as one."""

import numpy as np

from pyro_dg.datasets.traits import Traits
from pyro_dg.datasets.vectors.encoding import levels_with_an_input
from pyro_dg.datasets.vectors.schema import VectorSchema


class FeatureColumns:
    def __init__(self, schema: VectorSchema):
        self.names = list(schema.feature_columns) or numbered_features(schema.shape[0])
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

    def values(self, inputs: np.ndarray) -> Traits:
        values = inputs[:, self.starts]
        for column, levels in self.levels.items():
            own = inputs[:, self.inputs_of(column)]
            values[:, column] = (own.round().clip(0, 1) * np.arange(1, len(levels))).max(1)
        return Traits(self.names, values, self.levels)

    def inputs_of(self, column: int) -> slice:
        return slice(self.starts[column], self.starts[column] + len(self.levels[column]) - 1)


def numbered_features(count: int) -> list[str]:
    return [f"feature {place + 1}" for place in range(count)]
