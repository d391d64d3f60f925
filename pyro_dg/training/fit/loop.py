"""The one training loop of every method."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from torch import nn

from pyro_dg.console import log
from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.devices import seeded
from pyro_dg.errors import RunError
from pyro_dg.inference.modes import evaluating
from pyro_dg.runs.checkpoint import Checkpoint
from pyro_dg.runs.folder import CHECKPOINT, DOMAIN_TERMS, EPOCHS, TRACE, RunFolder
from pyro_dg.runs.history import History
from pyro_dg.training.fit.averaging import WeightAverage
from pyro_dg.training.fit.selection import EpochScorer
from pyro_dg.training.fit.step import NotFinite, Stepper
from pyro_dg.training.fit.step_request import StepRequest
from pyro_dg.training.setup.experiment import Experiment

_STEPS_PER_SAVING = 4
"""However slow the disk, steps get at least this many times as long as checkpoints."""
LOWER_RATE = "Lower learning_rate and train again."


class Diverged(RunError):
    def __init__(self, cause: str, cure: str = LOWER_RATE):
        super().__init__(cause, cure)
        self.cause = cause

    def __str__(self) -> str:
        return ". ".join(self.args)


@dataclass(frozen=True)
class Status:
    phase: str
    epoch: int
    epochs: int
    loss: float
    share_done: float
    """The share of all phases' epochs that is done, if none stops early."""


class Trainer:
    """Trains an experiment in a run folder, from the folder's checkpoint if it has one."""

    own_columns = slice(None)
    """The part of each batch that this process computes."""

    def __init__(self, experiment: Experiment, folder: RunFolder):
        self.experiment = experiment
        self.folder = folder
        self.signals: list[int] = []
        """The signals that have asked training to stop."""
        self.settings = experiment.settings.training
        checkpoint = Checkpoint.read(folder)
        if checkpoint.networks:
            experiment.predictor.preprocessor.load_state_dict(checkpoint.scaling, strict=False)
        self.feed = experiment.feed(experiment.splits.train).for_many_epochs()
        self.scorer = EpochScorer(experiment)
        self.result = nn.ModuleDict({"model": experiment.model, "guide": experiment.guide})
        earlier = {f"phase_{i}": phase.model for i, phase in enumerate(experiment.phases[:-1])}
        self.networks = nn.ModuleDict({**self.result, **earlier}).train()
        self.phase_epochs = [
            max(1, round(phase.share_of_epochs * self.settings.epochs))
            for phase in experiment.phases
        ]

        self.position = checkpoint.position
        self.best = checkpoint.best
        self.average = WeightAverage(experiment, checkpoint.average)
        if checkpoint.networks:
            self._restore(checkpoint)
        else:
            self._begin_phase()
        self.history = History(
            folder, checkpoint.history_lengths, checkpoint.history_sums, self.settings.tensorboard
        )
        self.saved_at = self.next_save_at = time.monotonic()

    def steps(self) -> Iterator[Status]:
        """Train, pausing after each step; then leave the selected weights in the networks."""
        self.save()
        while True:
            while not self._phase_is_over():
                yield from self._epoch()
            if self._in_last_phase():
                break
            self.position = replace(self.position, phase=self.position.phase + 1, epoch=0)
            self._begin_phase()
        self.save()
        if not self.best:
            raise Diverged("No epoch had a finite score")
        if self.settings.average_last and not self.average.mean:
            log.warning(
                "Training ran out of patience before average_last began, so no weights were "
                "averaged. Raise average_last, or set patience=none."
            )
        self.result.load_state_dict(self.best)

    def save(self) -> None:
        """Write a checkpoint. Safe whenever `steps` has paused."""
        now = time.monotonic()
        self.position.seconds += now - self.saved_at
        self.saved_at = now
        self.history.flush(durably=True)
        Checkpoint(
            self.position,
            self.history.lengths,
            self.history.sums,
            self.networks.state_dict(),
            self.stepper.optimizer.tensors(),
            self.sampler.state,
            self.best,
            self.experiment.predictor.preprocessor.state_dict(),
            self.average.mean,
        ).write(self.folder)
        written_at, interval = time.monotonic(), self.settings.checkpoint_seconds
        if interval:
            interval = max(interval, _STEPS_PER_SAVING * (written_at - now))
        self.next_save_at = written_at + interval

    def _restore(self, checkpoint: Checkpoint) -> None:
        try:
            self.networks.load_state_dict(checkpoint.networks)
        except RuntimeError as error:
            raise self.folder.misfit(CHECKPOINT) from error
        self._begin_phase()
        self.stepper.optimizer.load_tensors(checkpoint.optimizer)
        self.sampler.state = checkpoint.sampler

    def _begin_phase(self) -> None:
        self.phase = self.experiment.phases[self.position.phase]
        self.epochs = self.phase_epochs[self.position.phase]
        self.sampler = self.phase.sampler(self.feed.examples, self.settings)
        self.stepper = self._new_stepper()

    def _new_stepper(self) -> Stepper:
        return Stepper(self.phase, self.settings, self.experiment.sampled_sites)

    def _batch(self, request: StepRequest) -> Batch:
        return request.batch(self.experiment, self.feed)

    def _in_last_phase(self) -> bool:
        return self.position.phase == len(self.phase_epochs) - 1

    def _phase_is_over(self) -> bool:
        at, patience = self.position, self.settings.patience or math.inf
        is_stale = self._in_last_phase() and at.epoch - at.best_epoch >= patience
        last = self.experiment.last_epoch if self._in_last_phase() else None
        return at.epoch >= (last or self.epochs) or is_stale

    def _epoch(self) -> Iterator[Status]:
        at = self.position
        if at.step == 0:
            self._begin_epoch()
        rng = np.random.default_rng([self.settings.seed, at.phase, at.epoch])
        steps = islice(self.sampler.epoch(rng), at.step, None)
        for index in self.feed.source.ahead(steps, self.own_columns):
            loss = self._step(index)
            at.step += 1
            if (averaged := self._steps_averaged()) > 0:
                self.average.add(averaged - 1)
            if time.monotonic() >= self.next_save_at:
                self.save()
            done = sum(self.phase_epochs[: at.phase]) + self._epochs_done()
            share = done / sum(self.phase_epochs)
            yield Status(self.phase.name, at.epoch + 1, self.epochs, loss, share)
        at.epoch, at.step = at.epoch + 1, 0
        if self._in_last_phase():
            with self.average.in_place():
                self._score_epoch()
        self.history.flush()

    def _begin_epoch(self) -> None:
        at, experiment = self.position, self.experiment
        key = (self.settings.seed, at.phase, at.epoch)
        with evaluating(self.networks), seeded(experiment.predictor.device, *key):
            batches = self.feed.in_order(self.settings.batch_size)
            experiment.settings.method.before_epoch(self.phase, at.epoch, batches)
            self.sampler.begin_epoch(at.epoch, self.feed)

    def _step(self, index: np.ndarray) -> float:
        at = self.position
        key = (self.settings.seed, at.phase, at.epoch, at.step)
        number = at.epoch * self.sampler.steps + at.step + 1
        share = number / max(number, self.settings.augment_warmup_steps)
        by_domain = self.sampler.is_by_domain(index)
        request = StepRequest(at.phase, index, by_domain, self._warmup_progress(), key, share)
        batch = self._batch(request)
        self.stepper.optimizer.set_progress(self._epochs_done() / self.epochs)
        self.stepper.weights.warmup_progress = request.warmup_progress
        try:
            rows = self.stepper.step(batch, request.noise_key())
        except NotFinite as error:
            self.history.flush()
            raise Diverged(
                f"{error} in step {number} (epoch {at.epoch + 1})",
                f"The trace and the last good checkpoint are in {self.folder.path}. Look at them "
                "with `pyro-dg inspect`, and train again with a lower learning_rate or a lower "
                "weight for that site.",
            ) from error
        for row in rows:
            self.history.add(TRACE, self.phase.name, at.epoch + 1, number, *row)
        return rows[-1].value

    def _score_epoch(self) -> None:
        at, terms = self.position, self.scorer.terms()
        score = self.scorer.score(at.epoch, terms)
        self.history.add(EPOCHS, self.phase.name, at.epoch, self._warmup_progress(), score)
        for row in self.scorer.by_domain(terms):
            self.history.add(DOMAIN_TERMS, self.phase.name, at.epoch, *row)
        is_first_mean = 0 < self._steps_averaged() <= self.sampler.steps  # it replaces any epoch
        is_best = at.best_score is None or is_first_mean or score >= at.best_score
        if math.isfinite(score) and is_best:
            at.best_epoch, at.best_score = at.epoch, score
            self.best = {name: value.clone() for name, value in self.result.state_dict().items()}

    def _steps_averaged(self) -> int:
        """Negative before averaging begins."""
        at, steps = self.position, self.epochs * self.sampler.steps
        counted = math.ceil(self.settings.average_last * steps) if self._in_last_phase() else 0
        return at.epoch * self.sampler.steps + at.step - (steps - counted)

    def _epochs_done(self) -> float:
        return self.position.epoch + self.position.step / self.sampler.steps

    def _warmup_progress(self) -> float:
        warmup = self.settings.warmup_epochs
        warmup = self.epochs / 4 if warmup is None else warmup
        return min(1.0, self._epochs_done() / warmup) if warmup else 1.0
