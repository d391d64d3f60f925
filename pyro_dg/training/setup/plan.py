"""What a run will train on, and with which settings. No network of the method is built here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pyro_dg.console import log
from pyro_dg.datasets.dataset import Dataset
from pyro_dg.datasets.examples import UNKNOWN, Examples, Splits
from pyro_dg.datasets.settings import DataSettings
from pyro_dg.datasets.sources import load_data
from pyro_dg.devices import seeded
from pyro_dg.errors import InputError
from pyro_dg.nets.backbones import Backbone, load_backbone
from pyro_dg.runs.choices import Choice, Role
from pyro_dg.runs.settings import Settings
from pyro_dg.training.setup.requirements import check_selection, usable_examples
from pyro_dg.zoo.method import Method
from pyro_dg.zoo.presets import Inputs

PRETRAINED_IMAGE_SIZE = 224

Freeze = Callable[[Method, Examples], tuple[Backbone, np.ndarray]]
"""Gives the method's backbone, and its features of the examples' whole store."""


@dataclass(frozen=True)
class Plan:
    choices: Mapping[Role, Choice]
    settings: Settings
    """With the preset and the data's protocol filled in."""
    examples: Examples
    splits: Splits
    domains: tuple[str, ...]
    """The sources, counted before the method left out the examples that it cannot use."""
    frozen_backbone: Backbone | None


def data_settings_of(given: Settings) -> DataSettings:
    _check_backbone(given.method)
    if given.method.is_pretrained and given.data.image_size is None:
        return given.data.model_copy(update={"image_size": PRETRAINED_IMAGE_SIZE})
    return given.data


def read_data(data: Any, given: Settings, data_dir: str | Path | None) -> Dataset:
    return load_data(data, data_settings_of(given), data_dir=data_dir, seed=given.training.seed)


def make_plan(
    choices: Mapping[Role, Choice],
    settings: Mapping[str, Any],
    dataset: Dataset,
    splits: Splits,
    freeze: Freeze,
) -> Plan:
    name, given = choices["method"].name, Settings.parse(choices["method"].kind, settings)
    domains = tuple(splits.train.present_domains)
    splits = replace(splits, train=usable_examples(name, given.method, splits.train))
    if given.method.is_pretrained and not splits.train.is_image:
        raise InputError(
            f"Backbone {given.method.backbone} reads images, but this data is feature vectors. "
            "Leave out --backbone and --freeze."
        )
    backbone = None
    if given.method.freeze:
        backbone, features = freeze(given.method, dataset.examples)
        splits = splits.with_store(features)

    resolved = _with_preset(given, dataset.settings.model_dump(), settings, splits.train)
    check_selection(name, resolved, splits.val)
    return Plan(choices, resolved, dataset.examples, splits, domains, backbone)


def load_frozen(method: Method, images: Examples, device: torch.device) -> Backbone:
    with seeded(device, 0):
        return load_backbone(method.backbone, images.shape, weights=method.backbone_weights)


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
