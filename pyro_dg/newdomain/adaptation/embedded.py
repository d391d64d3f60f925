"""What a run has seen of a new domain: a row for each input."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pyro_dg.datasets.examples import UNKNOWN

FEWEST_TO_SHOW_DRIFT = 5
DRIFT = 4.0
"""Two samples differ if their means' squared distance is this many times what chance gives."""
LEAST_WEIGHT = 1e-3


@dataclass(frozen=True, eq=False)
class EmbeddedInputs:
    e: np.ndarray
    """[inputs, embedding]."""
    log_p: np.ndarray
    """[inputs, classes]: the plain run's log-probabilities. Of a number, its logits."""
    topics: np.ndarray
    """[inputs, topics]. Without any columns if the method has none."""
    y: np.ndarray
    """Index into the run's classes, or UNKNOWN. Or the standardized number, or NaN."""
    weights: np.ndarray
    """1, and less for the inputs from before a drift."""
    keys: np.ndarray
    """A digest of each input, by which it is known when it comes again."""
    domains: np.ndarray
    """Names, "" if unknown."""
    paths: np.ndarray

    @classmethod
    def of(cls, e: np.ndarray, log_p: np.ndarray, **columns: np.ndarray) -> Self:
        """Unlabelled inputs of one domain, but for the other `columns` that are given."""
        count = len(e)
        defaults = {
            "topics": np.zeros((count, 0), np.float32),
            "y": np.full(count, UNKNOWN),
            "weights": np.ones(count),
            "keys": np.arange(count),
            "domains": np.full(count, ""),
            "paths": np.arange(count).astype(str),
        }
        return cls(e, log_p, **defaults | columns)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.e)

    def take(self, index: np.ndarray) -> Self:
        return type(self)(*(column[index] for column in vars(self).values()))

    @property
    def has_classes(self) -> bool:
        return self.y.dtype.kind != "f"

    @property
    def is_labelled(self) -> np.ndarray:
        return self.y != UNKNOWN if self.has_classes else ~np.isnan(self.y)

    def without_labels(self) -> Self:
        return replace(self, y=np.full_like(self.y, UNKNOWN if self.has_classes else np.nan))

    def numbered(self) -> Self:
        """With a key for each row. Equal rows of one call are separate cases, as in a survey."""
        return replace(self, keys=self.numbered_keys).distinct()

    @property
    def numbered_keys(self) -> np.ndarray:
        order, keys = np.lexsort((-self.y, self.domains, self.keys)), np.zeros_like(self.keys)
        ordered = self.keys[order]
        keys[order] = ordered + np.arange(len(self)) - np.searchsorted(ordered, ordered)
        return keys

    def distinct(self) -> Self:
        """Each key once, in an order that the inputs alone decide."""
        return self.take(np.unique(self.keys, return_index=True)[1])

    def rows_of(self, inputs: Self) -> np.ndarray:
        """Where each of `inputs` is among these `numbered` ones."""
        return np.searchsorted(self.keys, inputs.numbered_keys)

    def followed_by(self, later: Self) -> Self:
        """Both are `numbered`. A later label counts, but no input counts twice."""
        _, here, there = np.intersect1d(self.keys, later.keys, True, return_indices=True)
        fresh = later.take(~np.isin(later.keys, self.keys))
        if not self.has_classes or len(np.unique(fresh.y[fresh.is_labelled])) < self.log_p.shape[1]:
            fresh = fresh.take(~fresh.is_labelled)  # a choice of labels would pass for a drift
        earlier = replace(self, weights=self.weights * self._discount_after(fresh))
        y, weights = later.y.copy(), later.weights.copy()
        y[there] = np.where(later.is_labelled[there], y[there], self.y[here])
        weights[there] = np.maximum(earlier.weights[here], LEAST_WEIGHT)
        only_earlier = earlier.take(~np.isin(self.keys, later.keys))
        both = self.joined([only_earlier, replace(later, y=y, weights=weights)])
        return both.take(both.weights >= LEAST_WEIGHT).distinct()

    def _discount_after(self, fresh: Self) -> float:
        """After a drift of variance v, n inputs count as 1 / (v + 1 / n)."""
        if min(len(self), len(fresh)) < FEWEST_TO_SHOW_DRIFT:
            return 1.0
        count, mean = self.weights.sum(), np.average(self.e, 0, self.weights)
        spread = np.average(np.square(self.e - mean).sum(1), weights=self.weights) + 1e-12
        step = np.square(fresh.e.mean(0) - mean).sum() / spread
        return 1 / (1 + count * max(step - DRIFT * (1 / count + 1 / len(fresh)), 0))


def continued(
    earlier: EmbeddedInputs, later: EmbeddedInputs, is_alone: bool = True
) -> EmbeddedInputs:
    """Domains are matched by name. A single one without a name goes on as the other's single."""
    old, new = np.unique(earlier.domains), np.unique(later.domains)
    if is_alone and len(old) == len(new) == 1 and "" in (old[0], new[0]):
        earlier = replace(earlier, domains=np.full(len(earlier), new[0]))
    moved = np.isin(earlier.keys, later.keys)
    new_names = earlier.domains.astype(object)
    new_names[moved] = later.domains[np.searchsorted(later.keys, earlier.keys[moved])]
    earlier = replace(earlier, domains=new_names.astype(str))
    return EmbeddedInputs.joined(
        [
            earlier.take(earlier.domains == name).followed_by(later.take(later.domains == name))
            for name in np.union1d(earlier.domains, later.domains)
        ]
    ).distinct()


def with_earlier(
    inputs: EmbeddedInputs, earlier: EmbeddedInputs | None, is_alone: bool
) -> EmbeddedInputs:
    """One domain's inputs, `numbered`, with all that a run has seen of that domain."""
    if not earlier:
        return inputs.numbered()
    seen = continued(earlier, inputs.numbered(), is_alone)
    return seen.take(seen.domains == inputs.domains[0])


def keys_of(inputs: np.ndarray) -> np.ndarray:
    digests = (hashlib.blake2b(row.tobytes(), digest_size=8).digest() for row in inputs)
    return np.frombuffer(b"".join(digests), np.int64).copy()
