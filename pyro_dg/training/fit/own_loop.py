"""A run from networks that a user's own loop has trained."""

from dataclasses import replace

from pyro_dg.errors import InputError
from pyro_dg.runs.checkpoint import Position
from pyro_dg.runs.folder import RunFolder
from pyro_dg.runs.history import History
from pyro_dg.training.fit.ensemble import NewTrainer
from pyro_dg.training.fit.finish import finish
from pyro_dg.training.fit.job import TrainingJob
from pyro_dg.training.setup.experiment import Experiment


class FinishingJob(TrainingJob):
    """Takes no step, so its trace is empty."""

    def train_and_finish(self, folder: RunFolder, new_trainer: NewTrainer) -> None:
        History(folder, {}, {})
        finish(self.experiment, self.config.outcome, folder, Position())


def copy_to_finish(experiment: Experiment) -> Experiment:
    """With networks of its own, so that the loop can go on, and finish again."""
    settings = experiment.settings.training
    if settings.cross_validate or settings.ensemble > 1:
        raise InputError(
            "A loop of your own trains one network, but cross_validate and ensemble need several. "
            "Prepare without them, or give your step to a method's `update` and call train."
        )
    weights = experiment.predictor.state_dict()
    if broken := [name for name, p in experiment.predictor.named_parameters() if p.isnan().any()]:
        raise InputError(f"The weight {broken[0]} is NaN. Train again with a lower learning rate.")
    fresh = experiment.variant(experiment.choices, experiment.settings)
    fresh.predictor.load(weights)
    return replace(experiment, predictor=fresh.predictor, phases=fresh.phases)
