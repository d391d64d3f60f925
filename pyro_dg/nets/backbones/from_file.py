"""The backbones `FILE.py:function`, which the user writes."""

import hashlib
import inspect
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from torch import nn

from pyro_dg.console import log
from pyro_dg.errors import InputError
from pyro_dg.nets.backbones.backbone import Backbone, BackboneRecipe, summary
from pyro_dg.nets.backbones.weights import load_weights
from pyro_dg.usercode import load_object


def load(name: str, input_shape: Sequence[int], weights: Path | None) -> Backbone:
    net = build({"file": name}, input_shape)
    if weights:
        load_weights(net, weights, name)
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
    return Backbone(net, recipe | {"mean": [0.0] * 3, "std": [1.0] * 3}, input_shape)


def build(recipe: BackboneRecipe, input_shape: Sequence[int]) -> nn.Module:
    if "file" not in recipe:
        raise InputError(f"The backbone {recipe['name']} has no file on record. Train it again.")
    reference = recipe["file"]
    function = load_object(reference)
    if recipe.get("sha256") not in (None, _digest(reference)):
        log.warning("%s has changed since training, so predictions may differ.", reference)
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
