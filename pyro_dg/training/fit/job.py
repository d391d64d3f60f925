"""An experiment on its way to a finished run: claiming a folder, training, and finishing."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from pyro_dg.console import log
from pyro_dg.devices import process_count
from pyro_dg.memory import TRAINING_CURE, explaining_memory
from pyro_dg.prediction.finished import FinishedRun
from pyro_dg.run import Run
from pyro_dg.runs.claiming import destination
from pyro_dg.runs.config import RunConfig
from pyro_dg.runs.folder import RunFolder
from pyro_dg.runs.saved import SavedRun
from pyro_dg.training.fit.ensemble import NewTrainer, train_members
from pyro_dg.training.fit.finish import finish
from pyro_dg.training.fit.interrupts import stopping_at_signals
from pyro_dg.training.fit.loop import Trainer
from pyro_dg.training.fit.supervise import showing_progress
from pyro_dg.training.setup.experiment import Experiment


@dataclass
class TrainingJob:
    experiment: Experiment
    config: RunConfig
    claim: Callable[["TrainingJob"], AbstractContextManager[RunFolder]]
    """Locks the run's folder, and makes it ready for the first step."""

    def fit(self, new_trainer: NewTrainer = Trainer) -> Run:
        with (
            self.claim(self) as folder,
            stopping_at_signals(f"Stopped. Continue with: {folder.resume_command}"),
        ):
            others = f" with {count} processes" if (count := process_count()) > 1 else ""
            device = self.experiment.predictor.device
            log.info(f"Training {self.config.title} on {device}{others} into {folder.path}")
            with folder.noting_failure(), explaining_memory(TRAINING_CURE):
                self.train_and_finish(folder, new_trainer)
        return self.as_run(destination(folder))

    def train_and_finish(self, folder: RunFolder, new_trainer: NewTrainer) -> None:
        with showing_progress() as progress:
            position = train_members(self.experiment, folder, progress, new_trainer)
        finish(self.experiment, self.config.outcome, folder, position)

    def saved_in(self, folder: RunFolder) -> SavedRun:
        return SavedRun(folder, self.config, self.experiment.choices, self.experiment.settings)

    def as_run(self, folder: RunFolder) -> Run:
        return Run(FinishedRun(self.saved_in(folder), self.experiment.predictor))
