"""Training an experiment's networks: one, or an ensemble's members, each from its own seed."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pyro_dg.runs.checkpoint import Position
from pyro_dg.runs.folder import CHECKPOINT, MEMBERS, InnerFolder, RunFolder
from pyro_dg.training.fit.loop import Trainer
from pyro_dg.training.fit.supervise import Progress, supervise
from pyro_dg.training.setup.experiment import Experiment
from pyro_dg.training.setup.warm_start import warm_start

NewTrainer = Callable[[Experiment, RunFolder], Trainer]


def train_members(
    first: Experiment, folder: RunFolder, progress: Progress, new_trainer: NewTrainer = Trainer
) -> Position:
    """All join the predictor of the `first`, whose position this returns, with the time of all."""

    def trained(member: Experiment, own_folder: RunFolder, part: Progress) -> Position:
        supervise(trainer := new_trainer(member, own_folder), part)
        return trainer.position

    count = first.settings.training.ensemble
    parts = progress.parts([1] * count)
    if count > 1:
        parts = [part.titled(f"member {number}/{count}") for number, part in enumerate(parts, 1)]
    position = trained(first, folder, parts[0])
    for number, part in enumerate(parts[1:], 2):
        member, own_folder = _reseeded(first, number), InnerFolder(folder, MEMBERS, number)
        start_unless_begun(member, own_folder)
        with own_folder.locked():
            position.seconds += trained(member, own_folder, part).seconds
        first.predictor.add_member(member.model, member.guide)
    return position


def start_unless_begun(experiment: Experiment, folder: RunFolder) -> None:
    if not folder.has(CHECKPOINT):
        warm_start(experiment)


def _reseeded(first: Experiment, number: int) -> Experiment:
    seed = int(np.random.SeedSequence([first.settings.training.seed, number]).generate_state(1)[0])
    member = first.variant(first.choices, first.settings.with_training(seed=seed))
    return replace(member, last_epoch=first.last_epoch)
