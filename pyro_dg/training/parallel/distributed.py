"""Training one model with several processes.

The leader runs the ordinary loop. Before each step it sends its weights and a request, and the
others answer with the gradient of their share. They keep no state and make no decision.
"""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.errors import InputError, listed
from pyro_dg.memory import TRAINING_CURE, explaining_memory
from pyro_dg.prediction.loading import with_weights
from pyro_dg.run import Run
from pyro_dg.runs.config import RunConfig
from pyro_dg.runs.folder import RunFolder
from pyro_dg.training.fit.interrupts import collecting_signals
from pyro_dg.training.fit.job import TrainingJob
from pyro_dg.training.fit.loop import Trainer
from pyro_dg.training.fit.step import Stepper
from pyro_dg.training.fit.step_request import StepRequest
from pyro_dg.training.parallel.process_group import ProcessGroup, joined
from pyro_dg.training.parallel.shared_step import SharedStepper
from pyro_dg.training.setup.experiment import Experiment

_FEWEST_COLUMNS = 2  # BatchNorm cannot train on one example


class _Result(NamedTuple):
    path: Path
    layout: dict[str, tuple[torch.Size, torch.dtype]]
    """Of the predictor's tensors, some of which are made when training ends."""


def fit_together(set_up: Callable[[], TrainingJob]) -> Run:
    """Every process sets the job up, and every process gets the finished run."""
    with joined() as group, explaining_memory(TRAINING_CURE):
        job = set_up()
        _require_agreement(group, job.experiment, job.config)
        if not group.leads:
            return _received_run(group, job, _follow(group, job.experiment))
        run = job.fit(partial(LeadingTrainer, group))
        weights = run.predictor.state_dict()
        group.exchange(_Result(run.path, {k: (v.shape, v.dtype) for k, v in weights.items()}))
        group.broadcast(weights.values())
        return run


class LeadingTrainer(Trainer):
    """The ordinary loop, which sets the other processes to work on each step."""

    def __init__(self, group: ProcessGroup, experiment: Experiment, folder: RunFolder):
        self.group = group
        super().__init__(experiment, folder)
        self.signals = group.signals
        self.own_columns = slice(0, None, group.size)

    def _new_stepper(self) -> Stepper:
        return SharedStepper(self.phase, self.settings, self.experiment.sampled_sites, self.group)

    def _batch(self, request: StepRequest) -> Batch:
        self.group.exchange(request)
        _level_weights(self.group, self.experiment, request.phase)
        return request.batch(self.experiment, self.feed, 0, self.group.size)


def _require_agreement(group: ProcessGroup, experiment: Experiment, config: RunConfig) -> None:
    """Refuse, before anything is written, processes that cannot share this experiment."""
    device, settings = experiment.predictor.device, experiment.settings.training
    if settings.cross_validate:
        raise InputError(
            "The folds of cross_validate and auto cannot be shared among processes. Train in one "
            "process, without torchrun; or train one method without cross_validate."
        )
    method = experiment.settings.method
    if (
        reason := "it has an update of its own"
        if method.owns_update
        else method.needs().one_process
    ):
        raise InputError(
            f"{experiment.choices['method'].name} cannot be shared among processes, because "
            f"{reason}. Train it in one process, without torchrun."
        )
    if device.type == "cuda" and device.index != int(os.environ["LOCAL_RANK"]):
        raise InputError(
            "Each process needs a GPU of its own. Start no more processes than there are GPUs, "
            "and give --device cuda without a number. Or use --device cpu."
        )
    for phase in experiment.phases:
        steps = phase.sampler(experiment.splits.train, settings).epoch(np.random.default_rng(0))
        if (columns := min(index.shape[1] for index in steps)) < _FEWEST_COLUMNS * group.size:
            raise InputError(
                f"A batch has rows of only {columns} examples, and each of the {group.size} "
                f"processes needs {_FEWEST_COLUMNS}. Raise batch_size, or start fewer processes."
            )
    own = {"method": config.method, "guide": config.guide, "data": config.fingerprint}
    own = config.settings | own | {"device": device.type}
    leaders = group.exchange(own)[0]
    if differing := [name for name in own if own[name] != leaders.get(name)]:
        raise InputError(
            f"The processes differ in: {listed(differing)}. "
            "Give every machine the same command and the same data."
        )
    group.exchange()


def _follow(group: ProcessGroup, experiment: Experiment) -> _Result:
    """Work for the leader until it has finished. The weights that it sends may be any member's."""
    settings = experiment.settings
    feed = experiment.feed(experiment.splits.train).for_many_epochs()
    steppers = [
        SharedStepper(phase, settings.training, experiment.sampled_sites, group)
        for phase in experiment.phases
    ]
    for stepper in steppers:
        stepper.networks.train()
    with collecting_signals(group.signals):
        while isinstance(request := group.exchange()[0], StepRequest):
            _level_weights(group, experiment, request.phase)
            stepper = steppers[request.phase]
            stepper.weights.warmup_progress = request.warmup_progress
            stepper.contribute(
                request.batch(experiment, feed, group.rank, group.size),
                request.noise_key(group.rank),
            )
    return request


def _received_run(group: ProcessGroup, job: TrainingJob, result: _Result) -> Run:
    """This machine may not see the run's folder."""
    saved, device = job.saved_in(RunFolder(result.path)), job.experiment.predictor.device
    weights = {
        name: torch.empty(shape, dtype=dtype, device=device)
        for name, (shape, dtype) in result.layout.items()
    }
    group.broadcast(weights.values())
    return Run(with_weights(saved, str(device), weights))


def _level_weights(group: ProcessGroup, experiment: Experiment, number: int) -> None:
    phase = experiment.phases[number]
    networks = nn.ModuleList([phase.model, phase.guide, experiment.predictor.preprocessor])
    group.broadcast(networks.state_dict().values())
