"""What a user asks of the data: how to read it, to split it and to preprocess it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from pyro_dg.datasets.splitting.settings import SplitSettings
from pyro_dg.options import DataOptions, Names, own_values

Group = TypeVar("Group", bound=DataOptions)


class PreprocessingSettings(DataOptions):
    scaling: Literal["robust", "standard"] = "robust"
    """Of vectors: one that withstands codes and long tails, or by mean and deviation alone."""
    augment: Names = ()
    """none; or for images flips, crops, stain, colour; for signals shift, gain, masking, noise."""


@dataclass(frozen=True)
class DataSettings:
    """Users give flat names, and each name belongs to one group."""

    reading: tuple[DataOptions, ...]
    """Those of files, those of tables, and each kind's own."""
    split: SplitSettings
    preprocessing: PreprocessingSettings

    @property
    def groups(self) -> tuple[DataOptions, ...]:
        return (*self.reading, self.split, self.preprocessing)

    @property
    def values(self) -> dict[str, Any]:
        return {name: value for group in self.groups for name, value in group}

    def updated(self, values: Mapping[str, Any]) -> "DataSettings":
        """With those of the `values` that are settings of the data."""

        def update(group: Group) -> Group:
            return group.updated(**own_values(type(group), values))

        reading = tuple(map(update, self.reading))
        return DataSettings(reading, update(self.split), update(self.preprocessing))
