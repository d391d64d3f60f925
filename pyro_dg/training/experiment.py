"""From a method's name and some data to networks that are ready to train."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pyro_dg.console import log
from pyro_dg.datasets.batches import Batch, Feed
from pyro_dg.datasets.examples import UNKNOWN, Examples, Splits
from pyro_dg.datasets.sources import load_data
from pyro_dg.datasets.splits import split
from pyro_dg.errors import InputError
from pyro_dg.guides.base import Guide
from pyro_dg.inference.weights import Program, SiteWeights
from pyro_dg.models.base import Model
from pyro_dg.nets.backbones import Backbone, load_backbone
from pyro_dg.training.checks import check_phase
from pyro_dg.training.choices import (
    Choice,
    GuideLike,
    MethodLike,
    Role,
    build_networks,
    choose_guide,
    choose_method,
)
from pyro_dg.training.devices import accelerate, choose_device, seeded
from pyro_dg.training.frozen import extract_features
from pyro_dg.training.predictor import Predictor
from pyro_dg.training.problem import describe_problem
from pyro_dg.training.requirements import check_selection, usable_examples
from pyro_dg.training.settings import Settings
from pyro_dg.usercode import blaming
from pyro_dg.zoo.method import Method, Phase
from pyro_dg.zoo.presets import Inputs

PRETRAINED_IMAGE_SIZE = 224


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
    def method_name(self) -> str:
        return self.choices["method"].name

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
    choices: dict[Role, Choice] = {"method": choose_method(method)}
    if guide is not None:
        choices["guide"] = choose_guide(guide, choices["method"].kind)
    return prepare_chosen(choices, data, data_dir, settings)


def prepare_chosen(
    choices: Mapping[Role, Choice],
    data: Any,
    data_dir: str | Path | None,
    settings: Mapping[str, Any],
) -> Experiment:
    kind, method = choices["method"].kind, choices["method"].name
    given = Settings.parse(kind, settings)
    seed, device = given.training.seed, choose_device(given.training.device)
    _check_backbone(given.method)

    data_settings = given.data
    if given.method.is_pretrained and data_settings.image_size is None:
        data_settings = data_settings.model_copy(update={"image_size": PRETRAINED_IMAGE_SIZE})
    folder = None if data_dir is None else Path(data_dir)
    dataset = load_data(data, data_settings, data_dir=folder, seed=seed)
    splits = split(dataset.examples, dataset.settings, seed)
    domains = splits.train.present_domains
    splits = replace(splits, train=usable_examples(method, given.method, splits.train))

    frozen_backbone = None
    if given.method.freeze:
        frozen_backbone, splits = _freeze(given.method, dataset.examples, splits, device)
    elif given.method.is_pretrained and not splits.train.is_image:
        raise _backbone_on_vectors(given.method)

    resolved = _with_preset(given, dataset.settings.model_dump(), settings, splits.train)
    check_selection(method, resolved, splits.val)
    with seeded(device, seed):
        problem = describe_problem(splits.train, domains, resolved)
        model, guide = build_networks(resolved.method, choices.get("guide"), problem)
        with blaming(f"{method} cannot use {type(guide).__name__}", kind, type(guide)):
            phases = resolved.method.phases(model, guide)
    predictor = Predictor(model, guide, frozen_backbone)
    predictor.preprocessor.fit(splits.train)
    networks = torch.nn.ModuleList([predictor, *(phase.model for phase in phases)]).to(device)
    checked = _checked(Experiment(choices, resolved, dataset.examples, splits, predictor, phases))
    accelerate(networks, resolved.training, device)  # after the checks, which watch each operation
    return checked


def _checked(experiment: Experiment) -> Experiment:
    sampled: set[str] = set()
    with seeded(experiment.predictor.device, 0):
        for number, phase in enumerate(experiment.phases):
            sampled |= check_phase(phase, next(experiment.batches(phase=number)))
    return replace(experiment, sampled_sites=frozenset(sampled))


def _with_preset(
    given: Settings, as_read: Mapping[str, Any], by_user: Mapping[str, Any], train: Examples
) -> Settings:
    kind = type(given.method)
    is_fine_tuned = given.method.is_pretrained and not given.method.freeze
    inputs = Inputs(train.shape, len(train), is_fine_tuned, bool((train.y == UNKNOWN).any()))
    is_paper = given.training.preset == "paper"
    preset = kind.paper_preset(inputs) if is_paper else kind.default_preset(inputs)
    values = {**as_read, **preset, **by_user}
    # What the reader resolved, such as a window, must read new files the same way.
    values |= {name: value for name, value in as_read.items() if name not in preset}
    if not train.is_image and values["augment"]:
        if set(given.data.augment) - {"none"}:
            log.warning("Feature vectors, frozen ones too, cannot be augmented: augment is off.")
        values["augment"] = ()
    return Settings.parse(kind, values)


def _check_backbone(method: Method) -> None:
    if not method.is_pretrained and (method.freeze or method.backbone_weights):
        raise InputError(
            f"The {method.backbone} encoder has no pretrained weights to freeze or load. "
            "Choose a backbone that has, such as --backbone timm:resnet18.a1_in1k."
        )


def _freeze(
    method: Method, examples: Examples, splits: Splits, device: torch.device
) -> tuple[Backbone, Splits]:
    if not examples.is_image:
        raise _backbone_on_vectors(method)
    with seeded(device, 0):
        backbone = load_backbone(method.backbone, examples.shape, weights=method.backbone_weights)
    features = extract_features(examples, backbone, device).store
    parts = (splits.train, splits.val, splits.test)
    return backbone, Splits(*(replace(part, store=features) for part in parts))


def _backbone_on_vectors(method: Method) -> InputError:
    return InputError(
        f"Backbone {method.backbone} reads images, but this data is feature vectors. "
        "Leave out --backbone and --freeze."
    )
