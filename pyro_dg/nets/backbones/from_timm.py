"""The backbones `timm:NAME`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import nn

from pyro_dg.errors import InputError, import_extra, summary, unknown_name
from pyro_dg.nets.backbones.backbone import (
    Backbone,
    BackboneRecipe,
    failed_download,
    wrong_size,
)
from pyro_dg.nets.backbones.weights import load_weights, matching_weights, misfit


def load(name: str, input_shape: Sequence[int], weights: Path | None) -> Backbone:
    model, config = _look_up(name)
    recipe = {"name": f"timm:{model}", "mean": list(config.mean), "std": list(config.std)}
    # The bare architecture comes first, so that a wrong size is refused before any download.
    backbone = Backbone(build(recipe, input_shape), recipe, input_shape)
    if weights and not config.fixed_input_size:
        load_weights(backbone.net, weights, name)
    elif weights:  # timm's own loader resizes the position embeddings
        overlay = {"state_dict": matching_weights(backbone.net, weights, name)}
        try:
            fitted = _create(name, input_shape, pretrained=True, pretrained_cfg_overlay=overlay)
        except Exception as error:
            raise misfit(weights, name, summary(error)) from error
        backbone.net.load_state_dict(fitted.state_dict())
    elif config.has_weights:
        try:
            backbone.net = _create(name, input_shape, pretrained=True)
        except Exception as error:
            raise failed_download(name, error) from error
    else:
        raise InputError(
            f"timm has no pretrained weights for {model}. Choose another model, "
            "or give a file with --set backbone_weights=FILE."
        )
    return backbone


def build(recipe: BackboneRecipe, input_shape: Sequence[int]) -> nn.Module:
    try:
        return _create(recipe["name"], input_shape, pretrained=False)
    except InputError:
        raise
    except Exception as error:
        raise wrong_size(recipe["name"], input_shape, error) from error


def _create(name: str, input_shape: Sequence[int], **options: Any) -> nn.Module:
    model, config = _look_up(name)
    if config.fixed_input_size:
        options["img_size"] = tuple(input_shape[1:])
    return import_extra("timm", name).create_model(model, num_classes=0, **options)


def _look_up(name: str) -> tuple[str, Any]:
    """The model's full name, with the tag of its weights, and what timm knows of it."""
    timm = import_extra("timm", f"The backbone {name}")
    model = name.removeprefix("timm:").removeprefix("timm/")  # as the Hub lists it
    try:
        config = timm.get_pretrained_cfg(model)
    except RuntimeError:  # a known architecture with an unknown tag
        config = None
    if config is None:
        known = timm.list_pretrained() if "." in model else timm.list_models()
        raise unknown_name("timm model", model, known)
    architecture = model.partition(".")[0]
    return f"{architecture}.{config.tag}" if config.tag else architecture, config
