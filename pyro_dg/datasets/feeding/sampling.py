"""Which examples make up each step of an epoch."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from pydantic import Field
from torch import Tensor

from pyro_dg.datasets.examples import UNKNOWN, Examples, indices_by
from pyro_dg.datasets.feeding.batches import Feed
from pyro_dg.options import Options


class SamplingSettings(Options):
    batch_size: int = Field(64, ge=2)
    """Examples a step, over all domains."""
    domains_per_step: int = Field(4, ge=2)
    """For methods that compare domains: at most this many are drawn for a step."""
    balance_classes: bool = False
    """Draw every class equally often."""
    balance_domains: bool = False
    """Draw every domain equally often. The examples of unknown domain count as one."""


class Sampler:
    """Pools the domains into one row. An epoch is as many examples as there are."""

    by_domain = False

    def __init__(self, examples: Examples, settings: SamplingSettings):
        self.examples = examples
        self.settings = settings
        # No batch has a single example, on which BatchNorm would fail.
        self.steps = min(math.ceil(len(examples) / settings.batch_size), len(examples) // 2)
        self.state: dict[str, Tensor] = {}
        """What a checkpoint keeps. All else follows from the epoch's random generator."""

    def begin_epoch(self, epoch: int, feed: Feed) -> None:
        """Update the state. The networks are in evaluation mode."""

    def epoch(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """The indices of each step, in the shape [domain, batch]."""
        stream = self._stream(np.arange(len(self.examples)), rng)
        size, larger_steps = divmod(len(self.examples), self.steps)
        for step in range(self.steps):
            yield stream.take(size + (step < larger_steps))[None]

    def is_by_domain(self, index: np.ndarray) -> bool:
        """Whether each row of this step holds one domain."""
        return self.by_domain

    def _stream(self, pool: np.ndarray, rng: np.random.Generator) -> "_Stream":
        d, settings = self.examples.d, self.settings
        by_domain = [d] if settings.balance_domains and len(np.unique(d[pool])) > 1 else []
        by_class = [self.examples.strata] if settings.balance_classes else []
        known = self.examples.is_labelled[pool]
        return _Stream(
            _in_turns(pool[known], [*by_class, *by_domain], rng),
            _in_turns(pool[~known], by_domain, rng),
            labelled_share=max(known.mean(), 0.5) if known.any() else 0.0,
        )


class DomainSampler(Sampler):
    """One row for each of a few domains, all equally long."""

    by_domain = True

    def __init__(self, examples: Examples, settings: SamplingSettings):
        super().__init__(examples, settings)
        self.usable = np.flatnonzero(self._can_use(examples))
        self.pools = [self.usable[pool] for pool in indices_by(examples.d[self.usable])]
        self.rows = min(len(self.pools), settings.domains_per_step, settings.batch_size)
        self.columns = min(settings.batch_size, len(self.usable)) // self.rows
        self.steps = math.ceil(len(self.usable) / (self.rows * self.columns))

    def _can_use(self, examples: Examples) -> np.ndarray:
        return examples.d != UNKNOWN

    def epoch(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        streams = [self._stream(pool, rng) for pool in self.pools]
        labelled = np.flatnonzero([stream.labelled_share for stream in streams])
        for _ in range(self.steps):
            chosen = self._choose_domains(labelled, rng)
            yield np.stack([streams[domain].take(self.columns) for domain in np.sort(chosen)])

    def _choose_domains(self, labelled: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """At least half of the rows come from `labelled` domains, if there are that many."""
        if len(labelled) == len(self.pools):
            return rng.choice(labelled, self.rows, replace=False)
        first = rng.choice(labelled, min(len(labelled), math.ceil(self.rows / 2)), replace=False)
        others = np.setdiff1d(np.arange(len(self.pools)), first)
        return np.r_[first, rng.choice(others, self.rows - len(first), replace=False)]


class PartialDomainSampler(DomainSampler):
    """Between its steps by domain, pooled ones for the examples of unknown domain."""

    def __init__(self, examples: Examples, settings: SamplingSettings):
        super().__init__(examples, settings)
        self.unknown = np.flatnonzero(examples.d == UNKNOWN)
        self.size = min(settings.batch_size, len(examples))
        self.pooled_steps = math.ceil(len(self.unknown) / self.size)
        self.steps += self.pooled_steps

    def epoch(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        by_domain = super().epoch(rng)
        if not self.pooled_steps:
            yield from by_domain
            return
        # Too few to fill a step are joined by others, which need their domain no more there.
        others = rng.choice(self.usable, max(0, self.size - len(self.unknown)), replace=False)
        pooled = self._stream(np.r_[self.unknown, others], rng)
        for is_pooled in np.diff(np.arange(self.steps + 1) * self.pooled_steps // self.steps):
            yield pooled.take(self.size)[None] if is_pooled else next(by_domain)

    def is_by_domain(self, index: np.ndarray) -> bool:
        d = self.examples.d[index]
        return bool(((d == d[:, :1]) & (d != UNKNOWN)).all())


class ProportionalDomainSampler(DomainSampler):
    """Rows of one domain each, and of each domain as many as pooled draws would give it.

    The examples of unknown domain count as one domain.
    """

    def __init__(self, examples: Examples, settings: SamplingSettings):
        super().__init__(examples, settings)
        self.steps = round(len(examples) / (self.rows * self.columns))

    def _can_use(self, examples: Examples) -> np.ndarray:
        return np.ones(len(examples), bool)

    def epoch(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        streams = [self._stream(pool, rng) for pool in self.pools]
        sizes = [1 if self.settings.balance_domains else len(pool) for pool in self.pools]
        ends = np.cumsum(sizes) / sum(sizes)
        count = self.steps * self.rows
        domains = rng.permutation(np.searchsorted(ends, (np.arange(count) + rng.random()) / count))
        for chosen in domains.reshape(self.steps, self.rows):
            yield np.stack([streams[domain].take(self.columns) for domain in np.sort(chosen)])


@dataclass
class _Stream:
    """Endless draws, of which a fixed share is labelled."""

    labelled: Iterator[int]
    unlabelled: Iterator[int]
    labelled_share: float
    drawn: int = 0

    def take(self, count: int) -> np.ndarray:
        # Rounded over all draws so far, so that small draws reach both kinds too.
        before, self.drawn = self.drawn, self.drawn + count
        share = self.labelled_share
        labelled = math.ceil(self.drawn * share) - math.ceil(before * share)
        draws = [next(self.labelled if i < labelled else self.unlabelled) for i in range(count)]
        return np.array(draws)


def _in_turns(pool: np.ndarray, keys: list[np.ndarray], rng: np.random.Generator) -> Iterator[int]:
    """Endless shuffled draws. The first key's values take turns; within each, the next key's do."""
    if not keys:
        return _shuffled_for_ever(pool, rng)
    parts = [_in_turns(pool[part], keys[1:], rng) for part in indices_by(keys[0][pool])]
    return (next(parts[turn]) for turn in _shuffled_for_ever(np.arange(len(parts)), rng))


def _shuffled_for_ever(pool: np.ndarray, rng: np.random.Generator) -> Iterator[int]:
    while len(pool):
        yield from rng.permutation(pool)
