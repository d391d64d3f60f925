"""What a run will train on, and with which settings. No network of the method is built here."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from pyro_dg.console import log
from pyro_dg.datasets.dataset import Dataset
from pyro_dg.datasets.examples import Examples, Shape, Splits
from pyro_dg.datasets.reading import sniff
from pyro_dg.datasets.settings import DataSettings
from pyro_dg.datasets.splitting.settings import needs_classes
from pyro_dg.devices import seeded
from pyro_dg.errors import InputError, listed
from pyro_dg.kinds import KINDS
from pyro_dg.kinds.base import Kind
from pyro_dg.kinds.recipe import Inputs
from pyro_dg.nets.backbones import Backbone, load_backbone
from pyro_dg.options import given_values
from pyro_dg.runs.choices import Choices
from pyro_dg.runs.settings import Settings
from pyro_dg.training.setup.requirements import check_selection, outcome_of, usable_examples
from pyro_dg.zoo.method import Method

PRETRAINED_IMAGE_SIZE = 224


@dataclass(frozen=True)
class Plan:
    choices: Choices
    settings: Settings
    """With the preset and the data's protocol filled in."""
    dataset: Dataset
    as_split: Splits
    """Before any frozen backbone, and with the examples that the method cannot use."""
    splits: Splits
    frozen_backbone: Backbone | None
    inputs: Inputs
    """What the preset was chosen for."""

    def with_features(self, features: np.ndarray) -> Self:
        """`features` has a row for each one in the examples' store."""
        vectors = replace(self.dataset.examples, kind="vector", store=features)
        return replace(self, splits=self.splits.with_store_of(vectors))


def data_settings_of(given: Settings) -> DataSettings:
    _check_backbone(given.method)
    if given.method.is_pretrained and given.data.values["image_size"] is None:
        side = given.method.backbone_size or PRETRAINED_IMAGE_SIZE
        return given.data.updated({"image_size": side})
    return given.data


def with_values(given: Settings, values: Mapping[str, Any]) -> Settings:
    """As if the user had given these too."""
    return Settings.parse(type(given.method), {**given_values(*given.groups), **values})


def read_data(data: Any, given: Settings, data_dir: str | Path | None) -> Dataset:
    return sniff(data, data_settings_of(given), data_dir=data_dir, seed=given.training.seed)


def make_plan(
    choices: Choices, given: Settings, dataset: Dataset, splits: Splits, backbone: Backbone | None
) -> Plan:
    """Complete the settings that the user has `given`. `backbone` is from `load_frozen`."""
    name, method = choices["method"].name, given.method
    kind = "vector" if backbone else dataset.examples.kind
    shape = (backbone.out_features,) if backbone else dataset.examples.shape

    for setting in ("balance_classes", "self_training", "integrate_domain"):
        if dataset.examples.outcome == "number" and given_values(given.training).get(setting):
            raise needs_classes(setting)
    is_stackable = dataset.examples.outcome == "number" and KINDS[kind].has_features
    if given.training.stack_linear and not is_stackable:
        raise InputError("stack_linear is for numbers from feature vectors. Leave it out.")

    def inputs_of(train: Examples) -> Inputs:
        return Inputs(
            kind=kind,
            outcome=train.outcome,
            shape=shape,
            count=len(train),
            is_fine_tuned=method.is_pretrained and not method.freeze,
            has_unlabelled=not train.is_labelled.all(),
            is_sound=dataset.settings.values["sample_rate"] is not None,
            imbalance=_imbalance(train),
            stops_early=given.training.patience is not None,
        )

    def settings_for(train: Examples) -> Settings:
        preset = method.preset(given.training.preset, inputs_of(train))
        settings = given.completed(dataset.settings, preset)
        if settings.method.backbone != "auto":
            return settings
        return with_values(settings, {"backbone": preset.get("backbone", "compact")})

    self_trains = settings_for(splits.train).training.self_training is not None
    train = usable_examples(name, method, splits.train, self_trains)
    settings = _with_fitting_augmentations(settings_for(train), KINDS[kind], given)
    settings = settings.for_kind(kind)
    check_selection(name, settings, splits.val)
    dataset = replace(dataset, schema=dataset.schema.updated(classes=outcome_of(train).classes))
    usable = replace(splits, train=train)
    return Plan(choices, settings, dataset, splits, usable, backbone, inputs_of(train))


def load_frozen(method: Method, shape: Shape) -> Backbone | None:
    """The backbone whose features the method trains on, if there is one."""
    if not method.freeze:
        return None
    with seeded(torch.device("cpu"), 0):
        return load_backbone(
            method.backbone, shape, weights=method.backbone_weights, size=method.backbone_size
        )


def _imbalance(train: Examples) -> float:
    _, sizes = np.unique(train.d[train.is_labelled], return_counts=True)
    return float(sizes.mean() / sizes.min()) if len(sizes) else 1.0


def _with_fitting_augmentations(settings: Settings, kind: Kind, given: Settings) -> Settings:
    fitting = ("none", *kind.augmentations) if kind.augmentations else ()
    asked = given.data.preprocessing.augment
    if left_out := [name for name in asked if name not in ("none", *fitting)]:
        what = (
            "Feature vectors, frozen ones too," if given.method.freeze else kind.plural.capitalize()
        )
        log.warning(f"{what} cannot be augmented by {listed(left_out)}: that augment is off.")
    kept = tuple(name for name in settings.data.preprocessing.augment if name in fitting)
    return replace(settings, data=settings.data.updated({"augment": kept}))


def _check_backbone(method: Method) -> None:
    if not method.is_pretrained and (method.freeze or method.backbone_weights):
        raise InputError(
            f"With backbone={method.backbone}, there are no pretrained weights to freeze or load. "
            "Name a backbone that has them, such as --backbone hf:facebook/dinov2-small."
        )
