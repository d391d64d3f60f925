"""Whether one column names groups, or is a category or a measurement."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pyro_dg.datasets.examples import UNKNOWN, names_of
from pyro_dg.datasets.grouping.comparing import Pairs, RowComparer
from pyro_dg.datasets.tables import identifiers
from pyro_dg.datasets.tables.cells import is_missing_number, text_of
from pyro_dg.datasets.tables.dates import holds_dates

_FEWEST_VALUES = 10
_FEWEST_WORDS = 20
_MOST_ROWS_PER_VALUE = 100
_FEWEST_FEATURES = 3
_SAME_LABEL = 0.9
# Shares of the other features' variance. The less a column looks like an identifier, the more.
_SOMEWHAT_ALIKE, _ALIKE, _VERY_ALIKE = 0.1, 0.25, 0.4


@dataclass(frozen=True, eq=False)
class Candidate:
    name: str
    codes: np.ndarray
    """Each row's place in `values`, or UNKNOWN."""
    values: list[str]
    is_numeric: bool = False
    """Whether it is read as a measurement. The values are then in their order."""

    @classmethod
    def of(cls, name: str, cells: np.ndarray) -> "Candidate":
        is_numeric = cells.dtype.kind == "f"
        codes, distinct = pd.factorize(cells, sort=is_numeric)
        values = list(map(text_of, distinct.tolist()))
        is_known = np.array([*(not is_missing_number(value) for value in values), False])
        places = np.where(is_known, is_known.cumsum() - 1, UNKNOWN)
        known = [value for value, is_so in zip(values, is_known, strict=False) if is_so]
        return cls(name, places[codes], known, is_numeric)

    @property
    def cells(self) -> np.ndarray:
        return np.array([*self.values, ""], object)[self.codes]

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes[self.codes != UNKNOWN], minlength=1)

    @cached_property
    def names_people(self) -> bool:
        return identifiers.names_people(self.name, self.values)

    @property
    def is_serial(self) -> bool:
        """Whether its numbers are given out one after another, from 1 or from a round start."""
        first, last = float(self.values[0]), float(self.values[-1])
        return len(self.values) > 0.9 * (last - first) and (first in (0, 1) or first >= 100)

    def count_with(self, other: np.ndarray) -> int:
        """How many combinations its values have with another column's codes."""
        is_known = (self.codes != UNKNOWN) & (other != UNKNOWN)
        return len(pd.unique(self.codes[is_known] * (other.max() + 1) + other[is_known]))


def groups_in(column: Candidate, known: np.ndarray, comparer: RowComparer) -> np.ndarray | None:
    """Each row's group by this column, if it says more than the codes of the `known` groups."""
    examples = comparer.examples
    domains = names_of(examples.d, examples.domains).astype(object)
    if _are_lives(column, comparer):
        is_shared = column.count_with(examples.d) > len(column.values)
        return _within(column, domains) if is_shared else column.cells
    if not (column.names_people or _may_be_groups(column, comparer)):
        return None
    has_classes = examples.outcome == "class" and examples.classes
    per_class = column.count_with(examples.y) / len(examples.classes) if has_classes else 0
    if column.sizes.max() < 2 or len(column.values) < 2 or 0 < per_class < 1.5:
        return None  # it has no repeats, or it is the label: held out, a class could not be learnt
    if column.names_people:
        return column.cells
    if 0 < per_class < 3:
        return None
    pairs = comparer.pairs(column.codes, known)
    is_same_domain = examples.d[pairs[0]] == examples.d[pairs[1]]
    pairs_within = (pairs[0][is_same_domain], pairs[1][is_same_domain])
    if _are_alike(column, (pairs[0][~is_same_domain], pairs[1][~is_same_domain]), comparer):
        return column.cells
    if _are_alike(column, pairs_within, comparer):
        is_shared = column.count_with(examples.d) > 1.2 * len(column.values)
        return _within(column, domains) if is_shared else column.cells
    # Files show nothing here. Groups that lie within domains and splits then cost nothing.
    is_id = identifiers.is_named_like_an_id(column.name) or identifiers.are_coded(column.values)
    repeats = len(pairs_within[0]) >= min(_FEWEST_VALUES, len(column.values))
    if is_id and repeats and not comparer.features_beside(column.name):
        return _within(column, np.char.strip((domains + "/" + examples.splits).astype(str), "/"))
    return None


def _are_lives(column: Candidate, comparer: RowComparer) -> bool:
    """As of engines that run until they fail: a row's neighbours give its number away."""
    return (
        identifiers.is_named_like_a_wearing_part(column.name)
        and len(column.values) >= _FEWEST_VALUES
        and comparer.drifts_within(column.codes)
    )


def _may_be_groups(column: Candidate, comparer: RowComparer) -> bool:
    sizes, domains = column.sizes, comparer.examples.d
    return (
        len(sizes) >= _FEWEST_VALUES
        and sizes.max() <= sizes.sum() / 4
        and not (column.is_numeric and sizes.mean() > _MOST_ROWS_PER_VALUE)
        and not 0 < column.count_with(domains) < 2 * len(comparer.examples.domains)
        and not identifiers.is_named_like_a_category(column.name)
        and not holds_dates(column.name, column.values[:_MOST_ROWS_PER_VALUE])
    )


def _are_alike(column: Candidate, pairs: Pairs, comparer: RowComparer) -> bool:
    is_id, sizes = identifiers.is_named_like_an_id(column.name), column.sizes
    has_one_label = comparer.agreement(pairs) >= _SAME_LABEL
    if identifiers.is_named_like_a_setting(column.name) and not has_one_label:
        return False
    is_coded = not column.is_numeric and identifiers.are_coded(column.values)
    are_many = len(sizes) >= _FEWEST_WORDS
    are_small = sizes.mean() <= _MOST_ROWS_PER_VALUE
    may_be_ids = (is_coded and (are_many or are_small)) or (are_many and are_small)
    if not (features := comparer.features_beside(column.name)):
        return has_one_label and (is_id or may_be_ids)
    # Rows with nearly the same measurement are alike too. Those with nearly the same id are not.
    rivals = comparer.adjacent_pairs(column.codes) if column.is_numeric else None
    likeness = comparer.likeness(pairs, column.name, rivals)
    if is_id or (has_one_label and not column.is_numeric):
        return likeness > _SOMEWHAT_ALIKE
    # A job fixes an income, but hardly most of the features.
    if not may_be_ids or (len(features) < _FEWEST_FEATURES and not has_one_label):
        return False
    return likeness > (_ALIKE if is_coded else _VERY_ALIKE)


def _within(column: Candidate, places: np.ndarray) -> np.ndarray:
    """Where each place numbers its own, a group is PLACE/VALUE."""
    cells = column.cells
    return np.where((cells == "") | (places == ""), cells, places.astype(object) + "/" + cells)
