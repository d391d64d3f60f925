"""A cross-validated run: the folds, any choice among candidates, and then all the sources."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from pyro_dg.console import log, quietly
from pyro_dg.runs.checkpoint import Position
from pyro_dg.runs.claiming import destination, discard_folds
from pyro_dg.runs.folder import MEMBERS, InnerFolder, RunFolder
from pyro_dg.runs.saved import of_candidate
from pyro_dg.training.fit.ensemble import NewTrainer, start_unless_begun, train_members
from pyro_dg.training.fit.finish import finish
from pyro_dg.training.fit.job import TrainingJob
from pyro_dg.training.fit.loop import Diverged
from pyro_dg.training.fit.supervise import UNSEEN, Progress, showing_progress
from pyro_dg.training.folds.assessing import assess
from pyro_dg.training.folds.comparing import Comparison
from pyro_dg.training.folds.dividing import Folds
from pyro_dg.training.folds.forking import processes_for, shared_out
from pyro_dg.training.folds.training import Contender, FoldFailed, FoldTrainer, settings_of_fold
from pyro_dg.training.setup.experiment import Experiment
from pyro_dg.training.setup.record import with_winner
from pyro_dg.training.setup.requirements import check_selection


@dataclass
class CrossValidationJob(TrainingJob):
    def __post_init__(self) -> None:
        """Folds that cannot be had are refused before anything is written."""
        experiment = self.experiment
        described = [of_candidate(c, experiment.settings) for c in self.config.candidates]
        described = described or [(experiment.choices, experiment.settings)]
        self.contenders = [Contender(number, *own) for number, own in enumerate(described)]
        settings = self.contenders[0].settings
        self.folds = Folds.of(experiment, settings)
        for fold in self.folds:
            check_selection(self.config.method, settings_of_fold(settings, fold), fold.val)

    def train_and_finish(self, folder: RunFolder, new_trainer: NewTrainer) -> None:
        trainer, count = FoldTrainer(self.experiment, self.folds, folder), len(self.folds)
        candidates, chosen, table = self.config.candidates, self.contenders, None
        log.info(f"Holding out {self.folds.held_out} in {count} folds")
        # After a comparison, the winner's folds need only be loaded.
        work = [count * (len(candidates) + 1), count / 4, 2] if candidates else [0.0, count, 1]
        if self._trained_side_by_side(trainer):
            work[:2] = count / 8, count / 4
        with showing_progress() as progress:
            comparing, assessing, final = progress.parts(work)
            if candidates:
                chosen, table = self._choose(trainer, comparing)
            trained = trainer.trained(chosen, assessing)
            unseen, epochs = assess(self.folds, trained, self.experiment.predictor.outcome)
            position = self._train_on_all(chosen, epochs, folder, final.titled("all sources"))
        finish(self.experiment, self.config.outcome, folder, position, replace(unseen, table=table))
        if destination(folder) is folder:  # a replacement needs them until it is in place
            discard_folds(folder)

    def _trained_side_by_side(self, trainer: FoldTrainer) -> bool:
        """Train a table's folds on a core each. As after `train_part`, the run then finds them."""
        every = list(product(self.contenders[::-1], range(1, len(self.folds) + 1)))  # slowest first
        predictor, processes = self.experiment.predictor, processes_for(len(every))
        if processes == 1 or not predictor.kind.has_features:
            return False

        def train(task: int, progress: Progress = UNSEEN) -> None:
            contender, number = every[task]
            with suppress(Diverged, FoldFailed):
                trainer.train_ahead(contender, number, progress.titled(self._name(contender)))

        with shared_out(train, len(every), processes) as tasks, showing_progress() as progress:
            first, *stretches = progress.parts([1] * (len(every) + 1))
            if self.config.candidates:
                Comparison(trainer).add_yardsticks(first)
            for task in tasks:
                train(task, stretches[task])
        return True

    def _name(self, contender: Contender) -> str:
        candidates = self.config.candidates
        return candidates[contender.number].name if candidates else self.config.title

    def train_part(self, folder: RunFolder, part: int, parts: int) -> None:
        """Train one of `parts` disjoint sets of folds, while other processes train the others.

        The run then finds them done. It meets a failed fold again, and decides what follows.
        """
        trainer = FoldTrainer(self.experiment, self.folds, folder)
        candidates = self.config.candidates
        every = list(product(self.contenders, range(1, len(self.folds) + 1)))
        own, failed = every[part::parts], set()
        has_yardsticks = bool(candidates) and part == len(every) % parts  # they are dealt last
        if not (own or has_yardsticks):
            return
        with showing_progress() as progress:
            stretches = progress.parts([1] * (len(own) + has_yardsticks))
            for (contender, number), stretch in zip(own, stretches, strict=False):
                name = self._name(contender)
                try:
                    if contender.number not in failed:
                        trainer.train_ahead(contender, number, stretch.titled(name))
                except (Diverged, FoldFailed) as error:
                    log.warning(f"{name}, fold {number}: {error}")
                    failed.add(contender.number)
            if has_yardsticks:
                Comparison(trainer).add_yardsticks(stretches[-1])

    def _choose(
        self, trainer: FoldTrainer, progress: Progress
    ) -> tuple[list[Contender], list[dict[str, Any]]]:
        candidates, contenders = self.config.candidates, self.contenders
        comparison = Comparison(trainer)
        *parts, rest = progress.parts([1] * (len(candidates) + 1))
        for candidate, contender, part in zip(candidates, contenders, parts, strict=True):
            comparison.add_candidate(candidate, contender, part)
        comparison.add_averages()
        comparison.add_yardsticks(rest)
        return [contenders[number] for number in comparison.winner.members], comparison.table()

    def _train_on_all(
        self, chosen: Sequence[Contender], epochs: list[int], folder: RunFolder, progress: Progress
    ) -> Position:
        """Nothing is left to validate on, so it stops at the epoch that the folds have kept."""
        members: list[Experiment] = []
        positions = []
        parts = progress.parts([1] * len(chosen))
        for contender, epoch, part in zip(chosen, epochs, parts, strict=True):
            networks = sum(member.settings.training.ensemble for member in members)
            own_folder = InnerFolder(folder, MEMBERS, networks + 1) if members else folder
            own_folder.path.mkdir(parents=True, exist_ok=True)
            experiment = self.experiment
            if self.config.candidates:
                with quietly():
                    experiment = experiment.variant(contender.choices, contender.settings)
                start_unless_begun(experiment, own_folder)
            if contender.settings.training.selects_by_validation:
                experiment = replace(experiment, last_epoch=epoch)
            if self.config.candidates and not members:
                self.experiment = experiment
                self.config = with_winner(self.config, experiment, [c.number for c in chosen])
                self.saved_in(folder).write()
            members.append(experiment)
            positions.append(train_members(experiment, own_folder, part))
        self.experiment = members[0].averaged_with(members[1:])
        return replace(positions[0], seconds=sum(position.seconds for position in positions))
