"""Predictions beside their labels: what metrics, decisions and the report are made of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pyro_dg.outcomes.pooling import Pool

_COLUMNS = ("y", "p", "domains", "groups", "paths")
HALF_WEIGHT_AT = 10
"""A domain with this many rows gets half of its weight."""


def widened(p: np.ndarray, classes: tuple[str, ...]) -> np.ndarray:
    """With a probability of 0 for the last `classes`, which only the test data has."""
    return np.pad(p, ((0, 0), (0, len(classes) - p.shape[1])))


def row_weights(domains: np.ndarray, domain_weights: Mapping[str, float] | None) -> np.ndarray:
    """With a mean of 1. The rows of a domain share its weight, unless they are very few."""
    if not domain_weights or not len(domains):
        return np.ones(len(domains))
    names, places, sizes = np.unique(domains, return_inverse=True, return_counts=True)
    weights = (np.array([domain_weights[n] for n in names]) / (sizes + HALF_WEIGHT_AT))[places]
    return weights / weights.mean()


@dataclass(frozen=True, eq=False)
class Labelled:
    y: np.ndarray
    """Index into `classes`; or the number, and then there are no classes."""
    p: np.ndarray
    """[examples, classes], or the parameters of each number's prediction."""
    domains: np.ndarray
    """Names, "" if unknown. So are the groups."""
    groups: np.ndarray
    paths: np.ndarray
    classes: tuple[str, ...]
    domain_weights: Mapping[str, float] | None = None
    """How much each domain counts when something is fitted to the rows. By default, its size."""
    is_flagged: np.ndarray | None = None
    """The rows that the model cannot judge, if that is known."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in _COLUMNS
        }
        return replace(parts[0], is_flagged=None, **columns)

    def __len__(self) -> int:
        return len(self.y)

    @property
    def is_right(self) -> np.ndarray:
        return self.p.argmax(1) == self.y

    @property
    def weights(self) -> np.ndarray:
        return row_weights(self.domains, self.domain_weights)

    def take(self, index: np.ndarray) -> Self:
        names = _COLUMNS if self.is_flagged is None else (*_COLUMNS, "is_flagged")
        return replace(self, **{name: getattr(self, name)[index] for name in names})

    def by_group(self, positive: str | None = None) -> Self:
        """A row for each group whose examples share a class, or that holds one `positive`.

        Of numbers, each group has the mean.
        """
        members = self.take(self.groups != "")
        pool = Pool(members.domains, members.groups)
        first = members.take(pool.firsts)
        if members.is_flagged is not None:
            first = replace(first, is_flagged=pool.half_or_more(members.is_flagged))
        if not self.classes:
            y, p = pool.mean(members.y, float), pool.mean(members.p, float)
            return replace(first, y=y, p=p, paths=first.groups)
        holds = pool.mean(members.y[:, None] == np.arange(len(self.classes))) > 0
        is_positive = holds[:, np.array(self.classes) == positive].any(1)
        y = np.where(is_positive, self.classes.index(positive or self.classes[0]), holds.argmax(1))
        pooled = replace(first, y=y, p=pool.mean(members.p), paths=first.groups)
        return pooled.take(is_positive | (holds.sum(1) == 1))
