"""Which encoder a user's own images get, or signals with numbers, where no setting names one."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from pyro_dg.console import log, quietly
from pyro_dg.datasets.dataset import Dataset
from pyro_dg.datasets.examples import Examples, Splits
from pyro_dg.datasets.images.detail import can_be_read_again, in_detail
from pyro_dg.datasets.images.schema import ImageSchema
from pyro_dg.errors import InputError
from pyro_dg.kinds.recipe import Inputs, Preset
from pyro_dg.nets.backbones import Backbone, check_backbone_name
from pyro_dg.options import given_values
from pyro_dg.prediction.frozen import extract_features
from pyro_dg.runs.choices import Choices
from pyro_dg.runs.config import EncoderChoice
from pyro_dg.runs.folder import RunFolder
from pyro_dg.runs.saved import read_config
from pyro_dg.runs.settings import Settings
from pyro_dg.training.setup import signal_probe
from pyro_dg.training.setup.encoder_probe import EncoderProbe
from pyro_dg.training.setup.plan import (
    PRETRAINED_IMAGE_SIZE,
    Plan,
    load_frozen,
    make_plan,
    with_values,
)

PRETRAINED = "hf:facebook/dinov2-small"

_FINE_TUNED = {"backbone_size": 112, "backbone_lr_factor": 0.005, "epochs": 5}
"""For a method that needs pixels. A transformer forgets its pretraining at the usual rate."""
_AUGMENT = ("flips", "stain")
"""Tried for the compact encoder. Orientation and tint may tell the class, so never assumed."""
_OF_OUR_OWN_NETWORKS = {"freeze", "networks", "decoder_size", "pixel_likelihood"}
"""Whoever gives one of these settings, and no backbone, means networks that work on pixels."""
_INHERITED = "It is that of the run in init_from."

Build = Callable[[Plan, torch.device], object]


def pretrained_name() -> str:
    return os.environ.get("PYRO_DG_PRETRAINED") or PRETRAINED


def is_open(given: Settings, dataset: Dataset) -> bool:
    """Whether neither the user, nor a preset, nor a named set's protocol has settled it."""
    method, examples = given.method, dataset.examples
    if examples.kind != "image" or dataset.has_protocol or pretrained_name() == "none":
        return False
    if "backbone" in _preset(given, examples) or method.model_fields_set & _OF_OUR_OWN_NETWORKS:
        return False
    return method.backbone == "auto"


def choose_encoder(
    choices: Choices,
    given: Settings,
    data: Any,
    dataset: Dataset,
    splits: Splits,
    device: torch.device,
    build: Build,
) -> EncoderChoice | None:
    """The pretrained encoder where it wins on held-out sources, and else the compact one.

    None if there is nothing to choose. `build` tries whether the method can train on features.
    """
    if dataset.examples.kind == "signal":
        return _for_signals(given, dataset, splits, device)
    if not is_open(given, dataset):
        return None
    if given.training.init_from is not None:
        return _inherited(read_config(RunFolder(given.training.init_from)).settings, given)
    if (bands := dataset.examples.shape[0]) not in (1, 3):
        return _compact(
            f"The pretrained encoder takes grey or colour, and these have {bands} bands."
        )
    needs_pixels = given.method.needs().images
    if needs_pixels and any(choice.record for choice in choices.values()):
        return _compact("Your method needs pixels, and so cannot train on frozen features.")

    check_backbone_name(name := pretrained_name())
    frozen = {"backbone": name, "freeze": True, "backbone_size": PRETRAINED_IMAGE_SIZE}
    on_features = with_values(given, _unless_given(frozen, given))
    try:
        backbone = load_frozen(on_features.method, dataset.examples.shape)
    except InputError as error:
        log.warning("Training the compact encoder from scratch. %s", error)
        return _compact(
            "The pretrained encoder could not be loaded, and so was not tried. On photographs it "
            "is often far better: train again with a network connection."
        )
    assert backbone is not None
    if not (needs_pixels or _builds(choices, on_features, dataset, splits, backbone, build)):
        return _compact("The method or its guide cannot train on the features of a pretrained one.")

    sources = _labelled_sources(dataset, splits)
    probe = EncoderProbe.of(sources)
    sample = _at_full_size(
        probe.sample if probe else sources.take(slice(100)), given, data, dataset
    )
    settings = _unless_given({"backbone": name} | _FINE_TUNED if needs_pixels else frozen, given)
    if sample.shape[1] == sample.shape[2]:
        settings["image_size"] = sample.shape[1]
    if probe is None:
        reason = "The labelled sources are too few to compare encoders on, or to train one."
        return EncoderChoice(settings=settings, reason=reason)
    return _by_probe(probe, sample, backbone, settings, given, device)


def changes_size(choice: EncoderChoice, dataset: Dataset) -> bool:
    """Whether the data must be read again, with the choice's settings."""
    side = choice.settings.get("image_size")
    return side is not None and dataset.examples.shape[1:] != (side, side)


def _for_signals(
    given: Settings, dataset: Dataset, splits: Splits, device: torch.device
) -> EncoderChoice | None:
    asked, has_numbers = given_values(*given.groups), dataset.examples.outcome == "number"
    is_sound = dataset.settings.values["sample_rate"] is not None
    if "signal_encoder" in asked or asked.get("spectrogram", is_sound):
        return None
    if given.training.init_from is not None:
        theirs = read_config(RunFolder(given.training.init_from)).settings
        if (name := theirs.get("signal_encoder", "waveform")) == "waveform":
            return None
        return EncoderChoice(settings={"signal_encoder": name}, reason=_INHERITED)
    if not has_numbers:
        return None
    sources = _labelled_sources(dataset, splits)
    epochs = (_preset(given, sources) | asked)["epochs"]
    steps = min(signal_probe.STEPS, 2 + epochs * len(sources) // signal_probe.BATCH_SIZE)
    if not (scores := signal_probe.probe_scores(sources, steps, device)):
        reason = "The labelled sources are too few to compare encoders on."
        return EncoderChoice(settings={"signal_encoder": "both"}, reason=reason)
    reason = (
        f"On held-out sources, a probe had an R2 of {scores['trends']:.3f} with the trends alone "
        f"and {scores['both']:.3f} with both trends and waveform."
    )
    best = max(scores, key=scores.__getitem__)
    return EncoderChoice(settings={"signal_encoder": best}, reason=reason, scores=scores)


def _by_probe(
    probe: EncoderProbe,
    sample: Examples,
    backbone: Backbone,
    settings: dict[str, Any],
    given: Settings,
    device: torch.device,
) -> EncoderChoice:
    """The compact encoder is faster and keeps the pixels, so it wins within a standard error."""
    log.info("Comparing the compact encoder with %s on the sources", settings["backbone"])
    where = f"On held-out source {probe.held_out},"
    compact = probe.hits_of_compact(given.data.preprocessing.augment, device).astype(float)
    if (compact == 1).all():
        return _compact(f"{where} its probe made no mistake.", {"compact": 1.0})
    pretrained = probe.hits_of_features(extract_features(sample, backbone, device).inputs())
    hits = {"compact": compact[: probe.size], "pretrained": pretrained}
    scores = {name: round(probe.score(values)[0], 4) for name, values in hits.items()}
    scored = "had an R2 of" if sample.outcome == "number" else "scored"
    reason = (
        f"{where} a probe {scored} {scores['pretrained']:.3f} with the pretrained encoder and "
        f"{scores['compact']:.3f} with the compact one"
    )
    gain, standard_error = probe.score(pretrained - hits["compact"])
    if gain > standard_error:
        return EncoderChoice(settings=settings, reason=f"{reason}.", scores=scores)
    choice = _compact(f"{reason}{', which is a tie' * (gain >= 0)}.", scores)
    if "augment" not in given_values(*given.groups) | _preset(given, probe.sources):
        gain, standard_error = probe.score(probe.hits_of_compact(_AUGMENT, device) - compact)
        if gain > standard_error:
            choice.settings["augment"] = _AUGMENT
            choice.reason += f" Augmentation gained {gain:.3f} there."
    return choice


def _preset(given: Settings, train: Examples) -> Preset:
    inputs = Inputs(train.shape, len(train), kind=train.kind, outcome=train.outcome)
    return given.method.preset(given.training.preset, inputs)


def _compact(reason: str, scores: dict[str, float] | None = None) -> EncoderChoice:
    return EncoderChoice(settings={"backbone": "compact"}, reason=reason, scores=scores or {})


def _inherited(theirs: dict[str, Any], given: Settings) -> EncoderChoice | None:
    """The weights of `init_from` fit its own encoder alone. Any other backbone must be named."""
    if theirs["backbone"] not in (PRETRAINED, pretrained_name()):
        return None
    names = ("backbone", "freeze", "backbone_size", "backbone_lr_factor", "image_size")
    settings = _unless_given({name: theirs[name] for name in names if name in theirs}, given)
    return EncoderChoice(settings=settings, reason=_INHERITED)


def _unless_given(settings: dict[str, Any], given: Settings) -> dict[str, Any]:
    asked = given_values(*given.groups).keys() - {"backbone"}
    return {name: value for name, value in settings.items() if name not in asked}


def _builds(
    choices: Choices,
    given: Settings,
    dataset: Dataset,
    splits: Splits,
    backbone: Backbone,
    build: Build,
) -> bool:
    """Whether the networks pass their checks on made-up features.

    A fault that has nothing to do with features comes up again with the compact encoder.
    """
    shape = (len(dataset.examples.store), backbone.out_features)
    try:
        with quietly():
            plan = make_plan(choices, given, dataset, splits, backbone)
            features = np.random.default_rng(0).random(shape, np.float32)
            build(plan.with_features(features), torch.device("cpu"))
    except InputError:
        return False
    return True


def _labelled_sources(dataset: Dataset, splits: Splits) -> Examples:
    """With those that validate, so that all seeds agree, unless training is to have fewer."""
    split, rows = dataset.settings.split, splits.train.labelled().rows
    if split.train_fraction == 1 and split.labels_per_class is None:
        rows = np.concatenate([rows, splits.val.rows])
    sources = dataset.examples.take(np.isin(dataset.examples.rows, rows))
    return replace(sources.with_classes(sources.present_classes), flags=None)


def _at_full_size(sample: Examples, given: Settings, data: Any, dataset: Dataset) -> Examples:
    """The default size suits the compact encoder, and leaves out much of a photograph."""
    if given.data.values["image_size"] or not can_be_read_again(data):
        return sample.with_inputs(sample.inputs())
    assert isinstance(dataset.schema, ImageSchema)
    with quietly():
        return in_detail(data, sample, dataset.schema, PRETRAINED_IMAGE_SIZE)
