"""Training one model with several processes.

The leader runs the ordinary loop. Before each step it sends its weights and an order, and the
others answer with the gradient of their share. They keep no state and make no decision.
"""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from torch import nn

from pyro_dg.errors import InputError, listed
from pyro_dg.runs.config import RunConfig
from pyro_dg.training.fit.allocator import keeping_freed_memory
from pyro_dg.training.fit.interrupts import collecting_signals
from pyro_dg.training.fit.step import Stepper
from pyro_dg.training.fit.step_request import StepRequest
from pyro_dg.training.parallel.process_group import ProcessGroup
from pyro_dg.training.setup.experiment import Experiment

_FEWEST_COLUMNS = 2  # BatchNorm cannot train on one example


class _Result(NamedTuple):
    path: Path
    styles_shape: tuple[int, ...]


def require_agreement(team: ProcessGroup, experiment: Experiment, config: RunConfig) -> None:
    """Refuse, before anything is written, processes that cannot share this experiment."""
    if team.size == 1:
        return
    device, settings = experiment.predictor.device, experiment.settings.training
    if device.type == "cuda" and device.index != int(os.environ["LOCAL_RANK"]):
        raise InputError(
            "Each process needs a GPU of its own. Start no more processes than there are GPUs, "
            "and give --device cuda without a number. Or use --device cpu."
        )
    for phase in experiment.phases:
        steps = phase.sampler(experiment.splits.train, settings).epoch(np.random.default_rng(0))
        if (columns := min(index.shape[1] for index in steps)) < _FEWEST_COLUMNS * team.size:
            raise InputError(
                f"A batch has rows of only {columns} examples, and each of the {team.size} "
                f"processes needs {_FEWEST_COLUMNS}. Raise batch_size, or start fewer processes."
            )
    own = {"method": config.method, "guide": config.guide, "data": config.fingerprint}
    own = config.settings | own | {"device": device.type}
    leaders = team.exchange(own)[0]
    if differing := [name for name in own if own[name] != leaders.get(name)]:
        raise InputError(
            f"The processes differ in: {listed(differing)}. "
            "Give every machine the same command and the same data."
        )
    team.exchange()


def share_out(team: ProcessGroup, experiment: Experiment, order: StepRequest) -> None:
    """Set the others to work on a step."""
    if team.size > 1:
        team.exchange(order)
        _level_weights(team, experiment, order.phase)


def dismiss(team: ProcessGroup, experiment: Experiment, path: Path) -> None:
    """Leave the finished predictor with every process."""
    if team.size > 1:
        team.exchange(_Result(path, tuple(experiment.predictor.training_styles.shape)))
        team.broadcast(experiment.predictor.state_dict().values())


def follow(team: ProcessGroup, experiment: Experiment) -> Path:
    """Work for the leader until it has finished. Returns the run's folder."""
    predictor, settings = experiment.predictor, experiment.settings
    feed = experiment.feed(experiment.splits.train)
    feed.source.keep_on_device()
    steppers = [
        Stepper(phase, settings.training, experiment.sampled_sites, team)
        for phase in experiment.phases
    ]
    for stepper in steppers:
        stepper.networks.train()
    with collecting_signals(team.signals), keeping_freed_memory():
        while isinstance(order := team.exchange()[0], StepRequest):
            _level_weights(team, experiment, order.phase)
            stepper = steppers[order.phase]
            stepper.weights.warmth = order.warmth
            stepper.contribute(order.batch(experiment, feed, team), order.noise_key(team))
    predictor.training_styles = predictor.training_styles.new_empty(order.styles_shape)
    team.broadcast(predictor.state_dict().values())
    return order.path


def _level_weights(team: ProcessGroup, experiment: Experiment, number: int) -> None:
    phase = experiment.phases[number]
    networks = nn.ModuleList([phase.model, phase.guide, experiment.predictor.preprocessor])
    team.broadcast(networks.state_dict().values())
