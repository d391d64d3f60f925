"""From a method's name and some data to networks that are ready to train."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pyro_dg.datasets.examples import Examples, Splits
from pyro_dg.datasets.feeding.batches import Batch, Feed
from pyro_dg.datasets.splitting.splits import split
from pyro_dg.devices import accelerate, choose_device, seeded
from pyro_dg.guides.base import Guide
from pyro_dg.inference.weights import Program, SiteWeights
from pyro_dg.models.base import Model
from pyro_dg.nets.backbones import Backbone
from pyro_dg.prediction.frozen import extract_features
from pyro_dg.prediction.predictor import Predictor
from pyro_dg.runs.choices import (
    Choice,
    GuideLike,
    MethodLike,
    Role,
    build_networks,
    choose,
)
from pyro_dg.runs.settings import Settings
from pyro_dg.training.setup.checks import check_phase
from pyro_dg.training.setup.plan import Plan, load_frozen, make_plan, read_data
from pyro_dg.training.setup.problem import describe_problem
from pyro_dg.usercode import blaming
from pyro_dg.zoo.method import Method, Phase


@dataclass(frozen=True)
class Experiment:
    """A method with its data, split and set up, before any training."""

    choices: Mapping[Role, Choice]
    """The method, and the guide if it is not the method's own."""
    settings: Settings
    examples: Examples
    """All of the data, as it was read."""
    splits: Splits
    predictor: Predictor
    phases: list[Phase]
    sampled_sites: frozenset[str] = frozenset()
    """Latents whose analytic KL would be wrong, and which so get a sampled one."""

    @property
    def model(self) -> Model:
        return self.predictor.model

    @property
    def guide(self) -> Guide:
        return self.predictor.guide

    def weighted(self) -> tuple[Program, Program]:
        """The model and the guide with their sites weighted, for any `pyro.infer.SVI`."""
        weights = SiteWeights(self.phases[-1].weights)
        return weights.apply(self.model), weights.apply(self.guide)

    def batches(self, epoch: int = 0, *, phase: int = -1) -> Iterator[Batch]:
        """One epoch of augmented training batches."""
        sampler = self.phases[phase].sampler(self.splits.train, self.settings.training)
        feed = self.feed(self.splits.train)
        for index in sampler.epoch(np.random.default_rng([self.settings.training.seed, epoch])):
            yield feed.batch(index, self.settings.data.augment, sampler.by_domain)

    def feed(self, examples: Examples) -> Feed:
        return Feed(examples, self.predictor.preprocessor)


def prepare(
    method: MethodLike,
    data: Any = "digits",
    *,
    guide: GuideLike | None = None,
    data_dir: str | Path | None = None,
    **settings: Any,
) -> Experiment:
    """Read and split `data`, then build and check the networks. Other keywords are settings.

    `method` and `guide` are each a name, a class or "FILE.py:Class".
    """
    return prepare_chosen(choose(method, guide), data, data_dir, settings)


def prepare_chosen(
    choices: Mapping[Role, Choice],
    data: Any,
    data_dir: str | Path | None,
    settings: Mapping[str, Any],
) -> Experiment:
    given = Settings.parse(choices["method"].kind, settings)
    device = choose_device(given.training.device)

    def freeze(method: Method, images: Examples) -> tuple[Backbone, np.ndarray]:
        backbone = load_frozen(method, images, device)
        return backbone, extract_features(images, backbone, device).store

    dataset = read_data(data, given, data_dir)
    splits = split(dataset.examples, dataset.settings, given.training.seed)
    experiment = build(make_plan(choices, settings, dataset, splits, freeze), device)
    # After the checks, which watch each operation.
    accelerate(_networks(experiment), experiment.settings.training, device)
    return experiment


def build(plan: Plan, device: torch.device) -> Experiment:
    """The plan's networks, checked on one batch of each phase."""
    choices, settings, train = plan.choices, plan.settings, plan.splits.train
    with seeded(device, settings.training.seed):
        problem = describe_problem(train, plan.domains, settings)
        model, guide = build_networks(settings.method, choices.get("guide"), problem)
        fault = f"{choices['method'].name} cannot use {type(guide).__name__}"
        with blaming(fault, type(settings.method), type(guide)):
            phases = settings.method.phases(model, guide)
    predictor = Predictor(model, guide, plan.frozen_backbone)
    predictor.preprocessor.fit(train)
    experiment = Experiment(choices, settings, plan.examples, plan.splits, predictor, phases)
    _networks(experiment).to(device)
    return _checked(experiment)


def _networks(experiment: Experiment) -> torch.nn.Module:
    return torch.nn.ModuleList([experiment.predictor, *(p.model for p in experiment.phases)])


def _checked(experiment: Experiment) -> Experiment:
    sampled: set[str] = set()
    with seeded(experiment.predictor.device, 0):
        for number, phase in enumerate(experiment.phases):
            sampled |= check_phase(phase, next(experiment.batches(phase=number)))
    return replace(experiment, sampled_sites=frozenset(sampled))
