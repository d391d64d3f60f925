"""The features, categories and channels that two runs share, found by their names."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pyro_dg.datasets.schema import Schema
from pyro_dg.datasets.tables.columns import Columns
from pyro_dg.datasets.vectors.encoding import levels_with_an_input
from pyro_dg.datasets.vectors.spellings import key_of_levels
from pyro_dg.kinds.vector_scaling import Standardizer
from pyro_dg.training.setup.moving import NEW, Tensors


class Input(NamedTuple):
    column: str
    level: str | None = None

    def __str__(self) -> str:
        return self.column if self.level is None else f"{self.column}={self.level}"


class SharedInputs:
    def __init__(self, old: Schema, new: Schema):
        self.old, self.new = _inputs_of(old), _inputs_of(new)
        self._categories = dict(new).get("categories", {})
        columns = Columns("", new.feature_columns, new)
        old_categories = dict(old).get("categories", {})
        self._as_named_here: list[Input] = []
        for column, level in self.old:
            found = columns.matches(column)
            name = new.feature_columns[found[0]] if len(found) == 1 else column
            if level is not None and level not in (levels := self._categories.get(name, ())):
                keys = [key_of_levels(each) for each in (levels, old_categories[column])]
                alike = (own for own in levels if all(key(own) == key(level) for key in keys))
                level = next(alike, level)
            self._as_named_here.append(Input(name, level))
        places = {each: place for place, each in enumerate(self._as_named_here)}
        places |= {each: place for place, each in enumerate(self.old)}
        self.sources = [places.get(each, NEW) for each in self.new]
        """For each input here, its place in the other run."""

    def implied(self, theirs: Tensors, scaler: Standardizer) -> Iterator[tuple[int, int, Tensor]]:
        """The other run's categories that have no input here, though their column has.

        Each is 0 in every row, or the first of two values. So its scaled value is a line in an
        input here: this gives its own place, that of the input, and the line's slope and height.
        """
        lost = set(range(len(self.old))) - set(self.sources)
        old_scaler = Standardizer((len(self.old),), 0)
        old_scaler.load_state_dict(theirs)
        before, now = _at_zero_and_one(old_scaler), _at_zero_and_one(scaler)
        firsts = {each.column: place for place, each in reversed(list(enumerate(self.new)))}
        for place in sorted(lost):
            column, level = self._as_named_here[place]
            if level is not None and column in self._categories:
                (no, yes), (zero, one) = before[:, place], now[:, firsts[column]]
                is_first_of_two = level in self._categories[column] and zero != one
                slope = (no - yes) / (one - zero) if is_first_of_two else torch.tensor(0.0)
                yield place, firsts[column], torch.stack([slope, no - slope * one])


def offset_changes(old: Schema, new: Schema, sources: list[int]) -> Tensor:
    """[channels, 1]: what to add to a channel's level, since each run takes off its own offset."""
    before, now = (dict(schema).get("offsets") or [0] * schema.shape[0] for schema in (old, new))
    changes = np.where(np.array(sources) == NEW, 0, np.array(before)[sources] - now)
    return torch.tensor(changes).float()[:, None]


def _inputs_of(schema: Schema) -> list[Input]:
    categories = dict(schema).get("categories", {})
    return [
        Input(column, level)
        for column in schema.feature_columns
        for level in (levels_with_an_input(categories[column]) if column in categories else [None])
    ]


def _at_zero_and_one(scaler: Standardizer) -> Tensor:
    values = torch.arange(2.0, device=scaler.shift.device)[:, None].expand(2, len(scaler.shift))
    return scaler.views(values)[0].cpu()
