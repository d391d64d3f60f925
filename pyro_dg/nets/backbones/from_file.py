"""The backbones `FILE.py:function`, which the user writes."""

import hashlib
import inspect
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from torch import nn

from pyro_dg.console import log
from pyro_dg.errors import InputError, summary
from pyro_dg.nets.backbones.backbone import Backbone, BackboneRecipe
from pyro_dg.nets.backbones.weights import load_weights
from pyro_dg.usercode import load_object


def load(name: str, input_shape: Sequence[int], weights: Path | None) -> Backbone:
    backbone = _untrained(name, input_shape)
    backbone.recipe["response"] = _response(backbone, input_shape)
    if weights:
        load_weights(backbone.net, weights, name)
    return backbone


def rebuild(recipe: BackboneRecipe, input_shape: Sequence[int]) -> Backbone:
    """The file may have been edited, as long as its network computes what it did."""
    backbone = Backbone(build(recipe, input_shape), recipe, input_shape)
    if recipe.get("sha256") in (None, _digest(recipe["file"])):
        return backbone
    if "response" not in recipe:
        log.warning("%s has changed since training, so predictions may differ.", recipe["file"])
    elif not responds_alike(recipe, {"response": _response(backbone, input_shape)}):
        raise InputError(
            f"{recipe['file']} has changed since training, and now computes other features. "
            "Restore the file, or train again."
        )
    return backbone


def responds_alike(one: BackboneRecipe, other: BackboneRecipe) -> bool:
    """True too if the first has no response on record."""
    return "response" not in one or np.allclose(one["response"], other["response"], 1e-3, 1e-6)


@torch.no_grad()
def _response(backbone: Backbone, input_shape: Sequence[int]) -> list[float]:
    """Statistics of its features of a fixed image, under the weights that it is built with."""
    image = torch.tensor(np.random.default_rng(0).random((2, *input_shape), np.float32))
    features = backbone.eval()(image).nan_to_num()
    backbone.train()
    return [float(statistic(features)) for statistic in (torch.min, torch.max, torch.std)]


def _untrained(name: str, input_shape: Sequence[int]) -> Backbone:
    net = build({"file": name}, input_shape)
    file, _, function = name.rpartition(":")
    path = Path(file).expanduser().resolve()
    recipe = {
        "name": f"{path.name}:{function}",
        "file": f"{path}:{function}",
        "sha256": _digest(name),  # edits renew cached features
    }
    if input_shape[0] == 1:  # a network that cannot take grey images gets them as RGB
        with suppress(InputError):
            return Backbone(net, recipe | {"mean": [0.0], "std": [1.0]}, input_shape)
    channels = 3 if input_shape[0] == 1 else input_shape[0]
    return Backbone(net, recipe | {"mean": [0.0] * channels, "std": [1.0] * channels}, input_shape)


def build(recipe: BackboneRecipe, input_shape: Sequence[int]) -> nn.Module:
    if "file" not in recipe:
        raise InputError(f"The backbone {recipe['name']} has no file on record. Train it again.")
    reference = recipe["file"]
    function = load_object(reference)
    try:
        wants_shape = "input_shape" in inspect.signature(function).parameters
        net = function(input_shape=tuple(input_shape)) if wants_shape else function()
    except Exception as error:
        raise InputError(
            f"{reference} failed ({summary(error)}). It must be a function that takes nothing, "
            "or input_shape, and returns a torch.nn.Module; --debug shows the traceback."
        ) from error
    if not isinstance(net, nn.Module):
        raise InputError(f"{reference} returned {type(net).__name__}. Return a torch.nn.Module.")
    return net


def _digest(reference: str) -> str:
    file = Path(reference.rpartition(":")[0]).expanduser()
    return hashlib.sha256(file.read_bytes()).hexdigest()
