"""The further members of an ensemble: the same experiment, each from a seed of its own."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pyro_dg.console import log
from pyro_dg.runs.folder import CHECKPOINT, RunFolder
from pyro_dg.training.setup.experiment import Experiment, build
from pyro_dg.training.setup.plan import Plan
from pyro_dg.training.setup.warm_start import warm_start


class MemberFolder(RunFolder):
    """Holds one member's trace and checkpoint, inside its run's folder."""

    def __init__(self, run: RunFolder, number: int):
        super().__init__(run.path / "members" / str(number))
        self.run = run

    @property
    def resume_command(self) -> str:
        return self.run.resume_command


def further_members(first: Experiment, run: RunFolder) -> Iterator[tuple[Experiment, RunFolder]]:
    """Each is built only when its turn has come. All share the split of the `first`."""
    count = first.settings.training.ensemble
    for number in range(2, count + 1):
        log.info(f"Member {number} of {count}")
        member, folder = _reseeded(first, number), MemberFolder(run, number)
        if not folder.has(CHECKPOINT):
            warm_start(member)
        with folder.locked():
            yield member, folder


def _reseeded(first: Experiment, number: int) -> Experiment:
    training, predictor = first.settings.training, first.predictor
    seed = int(np.random.SeedSequence([training.seed, number]).generate_state(1)[0])
    settings = replace(first.settings, training=training.model_copy(update={"seed": seed}))
    frozen = predictor.frozen_backbone
    plan = Plan(first.choices, settings, first.dataset, first.as_split, first.splits, frozen)
    return build(plan, predictor.device)
