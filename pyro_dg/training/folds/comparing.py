"""Judging candidates, their averages and the yardsticks on the same folds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from pyro_dg.catalogue import MAJORITY
from pyro_dg.console import log
from pyro_dg.errors import InputError
from pyro_dg.files import without_folders
from pyro_dg.kinds.recipe import Candidate
from pyro_dg.outcomes.labelled import Labelled
from pyro_dg.runs.folder import FOLDS, InnerFolder
from pyro_dg.training.fit.supervise import Progress
from pyro_dg.training.folds.assessing import overall
from pyro_dg.training.folds.training import Contender, FoldFailed, FoldTrainer
from pyro_dg.training.folds.yardsticks import yardstick_predictions, yardsticks_for

_OF_THE_CALIBRATION = ("calibration_error", "coverage", "width")


@dataclass(frozen=True)
class Entry:
    """A row of the comparison."""

    name: str
    role: Literal["candidate", "average", "yardstick"]
    members: tuple[int, ...] = ()
    """The candidates that it consists of."""
    rows: Labelled | None = None
    failure: str | None = None


class Comparison:
    def __init__(self, trainer: FoldTrainer):
        self.trainer, self.outcome = trainer, trainer.whole.predictor.outcome
        self.scored = trainer.folds.scored
        self.entries: list[Entry] = []
        self.logits: dict[int, Tensor] = {}

    def add_candidate(self, candidate: Candidate, contender: Contender, progress: Progress) -> None:
        def logits() -> np.ndarray:
            trained = self.trainer.trained([contender], progress.titled(candidate.name))
            return np.concatenate([fold.logits for fold in trained])

        found = self._once(str(contender.number), logits)
        if isinstance(found, str):
            log.warning(f"The candidate {candidate.name} failed. {found}")
            self.entries.append(Entry(candidate.name, "candidate", failure=found))
        else:
            self.logits[contender.number] = found
            rows = self._rows(self.outcome.predictive(found))
            self.entries.append(Entry(candidate.name, "candidate", (contender.number,), rows))

    def add_averages(self) -> None:
        """Of the best two, and of all. More would only fit the folds' noise."""
        scores = {e: self.outcome.merits(e.rows).sum() for e in self.entries if e.rows}
        if not scores:
            raise InputError(f"Every candidate failed. {self.entries[0].failure}")
        ranked = sorted(scores, key=lambda entry: -scores[entry])
        for count in sorted({2, len(ranked)} - {1}) if len(ranked) > 1 else ():
            own = sorted(ranked[:count], key=lambda entry: entry.members)
            members = tuple(entry.members[0] for entry in own)
            mixed = self.outcome.mixture(torch.stack([self.logits[m] for m in members]))
            name = " + ".join(entry.name for entry in own)
            rows = self._rows(self.outcome.predictive(mixed))
            self.entries.append(Entry(name, "average", members, rows))

    def add_yardsticks(self, progress: Progress) -> None:
        whole = self.trainer.whole
        names, seed = yardsticks_for(whole.splits.train), whole.settings.training.seed
        folds = [fold.with_store_of(whole.splits.train) for fold in self.trainer.folds]

        def predictions(name: str, part: Progress) -> np.ndarray:
            p = []
            for done, fold in enumerate(folds):
                part.titled(name).show(f"fold {done + 1}/{len(folds)}", done / len(folds))
                try:
                    p += [yardstick_predictions(name, fold.train, fold.test, seed, is_quick=True)]
                except ValueError as error:  # scikit-learn refuses some data that networks take
                    raise FoldFailed(done + 1, str(error).split(".")[0], "") from error
            return np.concatenate(p)

        for name, part in zip(names, progress.parts([1] * len(names)), strict=True):
            found = self._once(name, partial(predictions, name, part))
            if isinstance(found, str):
                self.entries.append(Entry(name, "yardstick", failure=found))
            else:
                self.entries.append(Entry(name, "yardstick", rows=self._rows(found)))

    @property
    def winner(self) -> Entry:
        eligible = [entry for entry in self.entries if entry.members]
        merits = [self.outcome.merits(entry.rows) for entry in eligible if entry.rows]
        return eligible[simplest_of_the_best(merits)]

    def table(self) -> list[dict[str, Any]]:
        winner = self.winner
        return [
            {"name": e.name, "role": e.role, "chosen": e is winner, "failure": e.failure}
            | (comparable(e, overall(self.outcome, e.rows)) if e.rows else {})
            for e in self.entries
        ]

    def _rows(self, p: Tensor) -> Labelled:
        return self.outcome.labelled(self.scored, p.numpy())

    def _once(self, name: str, compute: Callable[[], np.ndarray]) -> Tensor | str:
        """The predictions, or why there are none. A run that resumes finds the same."""
        folder, file = InnerFolder(self.trainer.folder, FOLDS), f"{name}.safetensors"
        if not folder.has(file):
            tensors, failure = {}, None
            try:
                tensors["predictions"] = torch.from_numpy(compute())
            except FoldFailed as error:
                failure = " ".join(map(without_folders, str(error).split()))
            with folder.locked():
                folder.write_tensors(file, tensors, failure=failure)
        tensors, notes = folder.read_tensors(file)
        return notes["failure"] or tensors["predictions"]


def comparable(entry: Entry, figures: dict[str, Any]) -> dict[str, Any]:
    """Only the winner gets calibrated. The majority ranks nothing: only its folds differ."""
    figures = figures | ({"auroc": None, "auprc": None} if entry.name == MAJORITY else {})
    return {name: value for name, value in figures.items() if name not in _OF_THE_CALIBRATION}


def simplest_of_the_best(simplest_first: Sequence[np.ndarray]) -> int:
    """The first whose merits lie within one standard error of the best, by paired differences."""
    parts = np.stack(simplest_first)
    behind = parts[parts.sum(1).argmax()] - parts
    return int(np.argmax(behind.sum(1) <= behind.std(1) * np.sqrt(parts.shape[1])))
