"""Whether rows that share a value are as alike as the rows of one person."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pyro_dg.datasets.examples import UNKNOWN, Examples
from pyro_dg.datasets.likeness import centred, standardized

_MOST_PAIRS = 1000
_FEWEST_PAIRS = 10

Pairs = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class RowComparer:
    """The rows' labels and domains, and their features where the table itself holds them."""

    examples: Examples

    @cached_property
    def order(self) -> np.ndarray:
        """Neighbouring rows of a file are alike for other reasons, so pairs are drawn at random."""
        return np.random.default_rng(0).permutation(len(self.examples))

    @cached_property
    def cells(self) -> np.ndarray:
        """Equal for the rows of one domain and one class, or one range of the number."""
        strata = self.examples.strata
        return self.examples.d * (strata.max() + 2) + strata

    def pairs(self, codes: np.ndarray, units: np.ndarray) -> Pairs:
        """Rows of one code and of different units. A row whose unit is UNKNOWN is its own."""
        rows = self.order[codes[self.order] != UNKNOWN]
        is_again = pd.DataFrame({"code": codes[rows], "unit": units[rows]}).duplicated().to_numpy()
        rows = rows[~is_again | (units[rows] == UNKNOWN)]
        rows = rows[np.argsort(codes[rows], kind="stable")]
        return _some(rows[:-1], rows[1:], codes[rows[:-1]] == codes[rows[1:]])

    def adjacent_pairs(self, codes: np.ndarray) -> Pairs:
        """Rows whose codes follow each other."""
        rows = self.order[codes[self.order] != UNKNOWN]
        one_of = np.full(codes.max() + 2, UNKNOWN)
        one_of[codes[rows]] = rows
        return _some(rows, one_of[codes[rows] + 1], one_of[codes[rows] + 1] != UNKNOWN)

    def agreement(self, pairs: Pairs) -> float:
        """Of the pairs' labels: 0 for chance's, and 1 if they are always the same."""
        y = self.examples.y
        first, second = y[pairs[0]], y[pairs[1]]
        is_known = (first != UNKNOWN) & (second != UNKNOWN)
        if is_known.sum() < _FEWEST_PAIRS:
            return 0.0
        by_chance = 1 - np.square(np.bincount(y[y != UNKNOWN]) / (y != UNKNOWN).sum()).sum()
        return float(1 - (first != second)[is_known].mean() / by_chance) if by_chance else 0.0

    def drifts_within(self, codes: np.ndarray) -> bool:
        """Whether a numeric label moves gradually along the rows of each code, as wear does."""
        rows = np.flatnonzero((codes != UNKNOWN) & self.examples.is_labelled)
        if self.examples.outcome != "number" or len(rows) < _FEWEST_PAIRS:
            return False
        keys = pd.DataFrame({"code": codes[rows], "domain": self.examples.d[rows]})
        own = pd.Series(self.examples.values[rows]).groupby([keys["code"], keys["domain"]])
        # Without any order, the squared steps are twice the variance.
        return bool(own.diff().pow(2).mean() < own.var().mean() / 2)

    def features_beside(self, column: str) -> list[int]:
        names = self.examples.features or [""] * self.examples.shape[0]
        return [i for i, n in enumerate(names) if n != column and n not in self.examples.levels]

    def likeness(self, pairs: Pairs, column: str, rivals: Pairs | None = None) -> float:
        """A lower bound on the share of the other features' variance that the pairs have in common.

        What class and domain explain does not count, nor what the `rivals` have in common too.
        """
        places, count = self.features_beside(column), len(pairs[0])
        if count < _FEWEST_PAIRS or not places:
            return 0.0
        others = self.order[: 2 * _MOST_PAIRS]
        rows, at = np.unique(np.concatenate([*pairs, *(rivals or ()), others]), return_inverse=True)
        sample = self.examples.take(rows)
        x = standardized(sample.store[sample.rows[:, None], places])
        x = centred(x, self.cells[rows])[at]
        within = np.square(x[:count] - x[count : 2 * count]).mean(0)
        usual = 2 * x[-len(others) :].var(0)
        if rivals and len(rivals[0]):
            first, second = np.split(x[2 * count : -len(others)], 2)
            usual = np.minimum(usual, np.square(first - second).mean(0))
        if not (varies := usual > 1e-9).any():
            return 0.0
        ratio = np.minimum(within[varies] / usual[varies], 2).mean()
        return float(1 - ratio * (1 + 3 / np.sqrt(count * varies.sum())))


def _some(first: np.ndarray, second: np.ndarray, is_pair: np.ndarray) -> Pairs:
    chosen = np.flatnonzero(is_pair)
    chosen = chosen[:: len(chosen) // _MOST_PAIRS + 1]
    return first[chosen], second[chosen]
