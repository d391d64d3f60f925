"""From a backbone's name, or a saved recipe, to the network."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

import torch

from pyro_dg.console import printable, progress_bar
from pyro_dg.errors import InputError, unknown_name
from pyro_dg.nets.backbones import from_file, from_hf, from_timm, from_torchvision
from pyro_dg.nets.backbones.backbone import Backbone, BackboneRecipe
from pyro_dg.usercode import is_file_reference

_NAMES = ("compact", "paper", *from_torchvision.NAMES, "timm:NAME", "hf:NAME", "FILE.py:function")


def load_backbone(
    name: str, input_shape: Sequence[int], *, weights: Path | None = None, size: int | None = None
) -> Backbone:
    """A backbone with its published weights, or with those of the local file `weights`.

    With a `size`, it resizes the images to that side before it reads them.
    """
    source = _source_of(name)
    if source is not from_file and input_shape[0] not in (1, 3):
        raise InputError(
            f"The backbone {name} takes grey or colour images, but these have {input_shape[0]} "
            "bands. Choose three of them or one, as in --set bands=1,2,3 or --set bands=1, or "
            "leave out the backbone to train on all."
        )
    with _isolated(), progress_bar() as bar:
        bar.add_task(printable(f"Loading {name}"), total=None)
        backbone = source.load(name, _resized(input_shape, size), weights)
    if size:
        backbone.recipe["size"] = size
    return backbone


def rebuild_backbone(recipe: BackboneRecipe, input_shape: Sequence[int]) -> Backbone:
    """The architecture alone, offline. A recipe with a `file` executes that file."""
    input_shape = _resized(input_shape, recipe.get("size"))
    with _isolated():
        if "file" in recipe:
            return from_file.rebuild(recipe, input_shape)
        return Backbone(_source_of(recipe["name"]).build(recipe, input_shape), recipe, input_shape)


def check_backbone_name(name: str) -> None:
    _source_of(name)


def _resized(input_shape: Sequence[int], size: int | None) -> Sequence[int]:
    return (input_shape[0], size, size) if size else input_shape


def _source_of(name: str) -> ModuleType:
    """The module with this kind of backbone's `load` and `build`."""
    if name in from_torchvision.NAMES:
        return from_torchvision
    if name.startswith("timm:"):
        return from_timm
    if name.startswith("hf:"):
        return from_hf
    if is_file_reference(name):
        return from_file
    cure = f"For a model of timm's, write timm:{name}."
    raise InputError(f"{unknown_name('backbone', name, _NAMES)} {cure}")


@contextmanager
def _isolated() -> Iterator[None]:
    """Keep libraries' chatter from the user, and their random draws from the run's seed."""
    hub_log = logging.getLogger("huggingface_hub.utils._http")
    was_disabled, hub_log.disabled = hub_log.disabled, True
    try:
        with warnings.catch_warnings(action="ignore"), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            yield
    finally:
        hub_log.disabled = was_disabled
