"""Dividing the sources into folds. The test data plays no part."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from pyro_dg.datasets.examples import UNKNOWN, Examples, Splits
from pyro_dg.datasets.splitting.copies import copy_numbers
from pyro_dg.datasets.splitting.holdout import hold_out
from pyro_dg.datasets.splitting.leaks import copies_of, in_groups_of, units_of
from pyro_dg.datasets.splitting.sources import time_order
from pyro_dg.datasets.splitting.splits import training_domains_first
from pyro_dg.errors import InputError, listed
from pyro_dg.runs.settings import Settings
from pyro_dg.training.setup.experiment import Experiment

MOST_FOLDS = 5

HeldOut = Literal["domains", "periods", "groups", "examples"]
Masks = tuple[np.ndarray, np.ndarray]
"""Of the sources: those that a fold learns from, and those that it holds out."""


@dataclass(frozen=True, eq=False)
class Folds:
    held_out: HeldOut
    sources: Examples
    rows: list[tuple[np.ndarray, np.ndarray, np.ndarray]]
    """For each fold, the sources that it trains on, validates on, and is scored on."""
    notes: list[str]
    """What the user must know of them. No note names a domain, which may be a person."""

    @classmethod
    def of(cls, experiment: Experiment, settings: Settings) -> Self:
        """Whole domains if the sources allow it, or else groups, or else single examples."""
        divider, notes = _Divider(experiment, settings), []
        held_out: HeldOut = "periods" if divider.is_ordered else "domains"
        masks = list(divider.by_period() if divider.is_ordered else divider.by_domain())
        if divider.sources.outcome == "number" and divider.obstacle(masks):
            crossed = list(divider.crossed(masks))
            masks = masks if divider.obstacle(crossed) else crossed
        if obstacle := divider.obstacle(masks):
            held_out = "groups" if (divider.sources.groups != "").any() else "examples"
            notes.append(
                f"No domain could be held out, since {obstacle}. So {held_out} of familiar "
                "domains were, and a new domain may well do worse."
            )
            masks = list(divider.by_unit())
            if last_obstacle := divider.obstacle(masks, are_domains=False):
                raise InputError(
                    f"cross_validate can hold out neither domains, since {obstacle}, nor "
                    f"{held_out}, since {last_obstacle}. Give each class {held_out} in several "
                    "domains, or train one method, such as erm, without cross_validate."
                )
        rows = [divider.rows(*own, number) for number, own in enumerate(masks)]
        labelled = sum(int((held & divider.sources.is_labelled).sum()) for _, held in masks)
        folds = cls(held_out, divider.sources, rows, notes)
        if count := labelled - len(folds.scored):
            notes.append(
                f"{count:,} held-out examples are not scored, since their fold learns from the "
                "same group, or from a copy."
            )
        if lacking := folds._lacking_classes():
            notes.append(
                f"A fold had no training example of {listed(lacking)}, so those that it held out "
                "count as errors. The final model has learnt from them."
            )
        return folds

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Splits]:
        """Each fold, with what it holds out as its `test`."""
        return (training_domains_first(*map(self.sources.take, own)) for own in self.rows)

    @property
    def are_domains(self) -> bool:
        return self.held_out in ("domains", "periods")

    @property
    def scored(self) -> Examples:
        """Fold after fold."""
        return self.sources.take(np.concatenate([scored for *_, scored in self.rows]))

    def summary(self) -> dict[str, Any]:
        each = [
            {
                "domains": list(fold.test.present_domains) * self.are_domains,
                "n": len(fold.test),
                "n_train": len(fold.train),
            }
            for fold in self
        ]
        return {"held_out": self.held_out, "folds": each, "notes": self.notes}

    def _lacking_classes(self) -> list[str]:
        lacking = [set(f.test.present_classes) - set(f.train.present_classes) for f in self]
        return sorted(set().union(*lacking))


class _Divider:
    def __init__(self, experiment: Experiment, settings: Settings):
        self.sources = sources = experiment.as_split.train
        self.settings, dataset = settings, experiment.dataset
        self.split = split = self.settings.data.split
        self.is_ordered = split.earlier_only or dataset.schema.period is not None
        self.strata = sources.strata
        self.copies = copy_numbers(sources, split.equal_inputs)
        self.units = units_of(sources, self.copies)
        self.is_as_published = dataset.is_as_published

    def by_domain(self) -> Iterator[Masks]:
        return self._dealt(self.sources.d)

    def by_unit(self, most: int = MOST_FOLDS) -> Iterator[Masks]:
        alone = len(self.units) + np.arange(len(self.units))
        return self._dealt(np.where(self.units == "", alone, pd.factorize(self.units)[0]), most)

    def crossed(self, of_domains: list[Masks]) -> Iterator[Masks]:
        """Where all domains measure the same groups, a fold holds out a part of those too."""
        count = len(of_domains) * (MOST_FOLDS // max(len(of_domains), 1))
        for (is_learnt, is_held), (others, own) in zip(cycle(of_domains), self.by_unit(count)):
            yield is_learnt & others, is_held & own

    def by_period(self) -> Iterator[Masks]:
        """The later periods, each predicted from those before it, as the future will be."""
        sources = self.sources
        times = [time_order(name) for name in sources.domains]
        places = {time[1]: place for place, time in enumerate(sorted(times))}
        period = np.array([*(places[name] for _, name in times), UNKNOWN])[sources.d]
        present = np.unique(period[sources.is_labelled & (period != UNKNOWN)])
        later = present[1:][-max(MOST_FOLDS, len(present) // 2) :]
        for block in np.array_split(later, min(MOST_FOLDS, len(later))) if len(later) else ():
            masks = (period != UNKNOWN) & (period < block[0]), np.isin(period, block)
            if not self.obstacle([masks]):  # the first periods may be too few to learn from
                yield masks

    def obstacle(self, masks: list[Masks], are_domains: bool = True) -> str | None:
        """Why these folds cannot be trained and scored, if they cannot."""
        if not masks:
            return "the sources have too few"
        for is_learnt, _ in masks:
            if len(np.setdiff1d(self.strata[is_learnt], [UNKNOWN])) < 2:
                return "a fold would have only one class to learn"
            domains = len(np.setdiff1d(self.sources.d[is_learnt], [UNKNOWN]))
            if self.settings.method.needs().two_domains and domains < 2:
                return "the method needs two domains to train on"
        if not all(self._is_scored(*own).any() for own in masks):
            return f"they share their {'groups or ' * are_domains}inputs"
        return None

    def rows(
        self, is_learnt: np.ndarray, is_held: np.ndarray, number: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A fold validates on half the usual share, since it lacks a part of the data already."""
        learnt, share = np.flatnonzero(is_learnt), self.split.val_fraction
        rng = np.random.default_rng([self.settings.training.seed, number])
        is_val = hold_out(self.strata[learnt], self.units[learnt], share / 2, rng)
        if is_val.mean() > share and not self.settings.training.selects_by_validation:
            is_val[:] = False  # a whole group would cost too much
        val = learnt[is_val & self.sources.is_labelled[learnt]]
        return learnt[~is_val], val, np.flatnonzero(self._is_scored(is_learnt, is_held))

    def _is_scored(self, is_learnt: np.ndarray, is_held: np.ndarray) -> np.ndarray:
        """By the rules for a test domain."""
        is_scored = is_held & self.sources.is_labelled
        if not self.is_as_published:
            learnt, held = self.sources.take(is_learnt), self.sources.take(is_scored)
            is_scored[is_scored.copy()] = ~in_groups_of(learnt, held, self.split.group_scope)
            is_scored &= ~copies_of(self.copies, is_learnt)
        return is_scored

    def _dealt(self, units: np.ndarray, most: int = MOST_FOLDS) -> Iterator[Masks]:
        """Units go to the folds in turn, sorted by their commonest class and then by size."""
        known = (units != UNKNOWN) & self.sources.is_labelled
        cells = pd.DataFrame({"unit": units[known], "stratum": self.strata[known]}).value_counts()
        table = cells.reset_index().drop_duplicates("unit").sort_values("unit")
        if (count := min(most, len(table))) < 2:
            return
        shuffled = np.random.default_rng(self.settings.training.seed).random(len(table))
        order = table["unit"].to_numpy()[np.lexsort((shuffled, -table["count"], table["stratum"]))]
        for own in sorted((order[k::count] for k in range(count)), key=np.min):
            is_held = np.isin(units, own)
            yield ~is_held, is_held
