"""Training the folds. Each has a checkpoint in the run's folder, and so is trained only once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pyro_dg.console import quietly
from pyro_dg.datasets.examples import Splits
from pyro_dg.errors import InputError, RunError
from pyro_dg.runs.choices import Choices
from pyro_dg.runs.folder import FOLDS, InnerFolder, RunFolder
from pyro_dg.runs.settings import Settings
from pyro_dg.training.fit.ensemble import start_unless_begun, train_members
from pyro_dg.training.fit.finish import fit_heads
from pyro_dg.training.fit.loop import LOWER_RATE, Diverged
from pyro_dg.training.fit.supervise import Progress
from pyro_dg.training.folds.dividing import Folds
from pyro_dg.training.setup.experiment import Experiment
from pyro_dg.training.setup.requirements import check_selection


@dataclass(frozen=True)
class Contender:
    """A method with all of its settings. `auto` has several."""

    number: int
    choices: Choices
    settings: Settings


@dataclass(frozen=True)
class TrainedFold:
    experiment: Experiment
    """Its `test` is what the fold holds out. The predictor is not yet calibrated."""
    logits: np.ndarray
    """Of that `test`."""
    epochs: list[int]
    """The one that each contender kept."""


class FoldFailed(RunError):
    """The settings do not work on a fold. Other settings may."""

    def __init__(self, number: int, cause: str, cure: str):
        super().__init__(f"Fold {number} failed: {cause}. {cure}")


@dataclass(frozen=True)
class FoldTrainer:
    whole: Experiment
    """On all sources. The folds take its data, and any frozen backbone's features."""
    folds: Folds
    folder: RunFolder

    def trained(self, averaged: Sequence[Contender], progress: Progress) -> Iterator[TrainedFold]:
        """Fold after fold, one predictor that holds the networks of all `averaged`."""
        parts = progress.parts([1] * len(self.folds))
        for number, (fold, part) in enumerate(zip(self.folds, parts, strict=True), 1):
            try:
                yield self._one(averaged, fold, number, part.titled(f"fold {number}/{len(parts)}"))
            except Diverged as error:
                raise FoldFailed(number, error.cause, LOWER_RATE) from error

    def train_ahead(self, contender: Contender, number: int, progress: Progress) -> None:
        """Leave a fold's finished checkpoint for `trained` to find."""
        fold, title = list(self.folds)[number - 1], f"fold {number}/{len(self.folds)}"
        self._member(contender, fold, number, progress.titled(title))

    def _one(
        self, averaged: Sequence[Contender], fold: Splits, number: int, progress: Progress
    ) -> TrainedFold:
        members, epochs = [], []
        for contender, part in zip(averaged, progress.parts([1] * len(averaged)), strict=True):
            member, epoch = self._member(contender, fold, number, part)
            members.append(member)
            epochs.append(epoch)
        first = members[0].averaged_with(members[1:])
        with quietly():
            fit_heads(first)
        logits = first.predictor.outputs(first.splits.test, labels_only=True).logits
        if not np.isfinite(logits.max(1)).all():
            raise Diverged("Its predictions are not finite")
        logits = self.whole.predictor.outcome.restated(logits, first.predictor.outcome)
        return TrainedFold(first, logits, epochs)

    def _member(
        self, contender: Contender, fold: Splits, number: int, progress: Progress
    ) -> tuple[Experiment, int]:
        """With the epoch that it kept."""
        folder = InnerFolder(self.folder, FOLDS, f"{contender.number}-{number}")
        experiment = self._built(contender, fold, number, folder)
        with folder.locked():
            return experiment, train_members(experiment, folder, progress).best_epoch

    @quietly()
    def _built(
        self, contender: Contender, fold: Splits, number: int, folder: RunFolder
    ) -> Experiment:
        try:
            settings = settings_of_fold(contender.settings, fold)
            check_selection(contender.choices["method"].name, settings, fold.val)
            experiment = self.whole.variant(contender.choices, settings, fold)
            start_unless_begun(experiment, folder)
        except InputError as error:
            cause, _, cure = str(error).partition(". ")
            raise FoldFailed(number, cause.rstrip("."), cure) from error
        return replace(experiment, is_fold=True)


def settings_of_fold(settings: Settings, fold: Splits) -> Settings:
    settings = settings.with_training(cross_validate=False, tensorboard=False)
    return settings.for_domains(fold.train.present_domains)
