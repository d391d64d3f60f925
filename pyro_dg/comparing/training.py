"""Training a new guide for a model that stays as it is."""

from collections.abc import Iterator
from time import perf_counter

import numpy as np
import torch

from pyro_dg.console import track
from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.datasets.feeding.sampling import ProportionalDomainSampler, Sampler
from pyro_dg.devices import seeded
from pyro_dg.host import give_way
from pyro_dg.inference.modes import evaluating
from pyro_dg.inference.objective import ObjectiveSettings
from pyro_dg.inspection.probe import Probe
from pyro_dg.prediction.predictor import Predictor
from pyro_dg.runs.choices import Choices
from pyro_dg.runs.settings import TrainingSettings
from pyro_dg.training.fit.optimizer import FusedOptimizer
from pyro_dg.training.setup.experiment import Experiment


def new_guide(experiment: Experiment, fixed: Predictor, choices: Choices, seed: int) -> Probe:
    """Built and checked as for `train`, beside a copy of the `fixed` model."""
    plain = ObjectiveSettings().model_dump() | {"compile": False, "precision": "float32"}
    variant = experiment.variant(choices, experiment.settings.with_training(seed=seed, **plain))
    variant.model.load_state_dict(fixed.model.state_dict())
    variant.predictor.preprocessor.load_state_dict(fixed.preprocessor.state_dict())
    return Probe(variant.predictor, variant.sampled_sites)


def fit_guide(
    probe: Probe, examples: Examples, settings: TrainingSettings, steps: int, description: str
) -> float:
    """Maximize the ELBO, with every weight at 1 and no auxiliary term. Returns the seconds.

    The seed alone decides each step's examples and noise, so all guides get the same.
    """
    optimizer = FusedOptimizer(probe.guide, settings)
    if not optimizer.parameters:
        return 0.0
    started, device = perf_counter(), probe.predictor.device
    batches = _batches(probe.predictor, examples, settings)
    with evaluating(probe.predictor), torch.enable_grad():
        probe.guide.train()
        for step in track(range(steps), description):
            optimizer.set_progress(step / steps)
            with seeded(device, settings.seed, step):
                (-probe.bound(next(batches)).mean()).backward(inputs=optimizer.parameters)
            optimizer()
            give_way()
    return perf_counter() - started


def _batches(
    predictor: Predictor, examples: Examples, settings: TrainingSettings
) -> Iterator[Batch]:
    """Clean and without end, with every example equally often."""
    feed, by_domain = predictor.feed(examples).for_many_epochs(), bool(predictor.domain_sites)
    sampler = (ProportionalDomainSampler if by_domain else Sampler)(examples, settings)
    rng = np.random.default_rng(settings.seed)
    while True:
        yield from map(feed.batch_with_context if by_domain else feed.batch, sampler.epoch(rng))
