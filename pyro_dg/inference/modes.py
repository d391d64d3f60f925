"""Running networks outside of a training step."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

import pyro
import torch
from torch import nn


def differentiates(networks: nn.Module) -> bool:
    """Whether a model among them takes gradients of its own."""
    return any(map(_differentiates, networks.modules()))


def _differentiates(module: nn.Module) -> bool:
    # A module's own lookup is slow to say that it lacks an attribute.
    is_there = "differentiates" in vars(module) or hasattr(type(module), "differentiates")
    return is_there and bool(module.differentiates)


def all_modules(networks: nn.Module) -> list[nn.Module]:
    """Several times as fast as `modules`, which spells out each one's name."""
    found, seen = [networks], {networks}
    for module in found:
        for child in module._modules.values():
            if child is not None and child not in seen:
                seen.add(child)
                found.append(child)
    return found


@contextmanager
def evaluating(networks: nn.Module) -> Iterator[None]:
    """Evaluation mode, no needless gradients, and a parameter store apart from the user's."""
    modes = {module: module.training for module in all_modules(networks)}
    if any(modes.values()):
        networks.eval()
    try:
        with (
            torch.set_grad_enabled(any(map(_differentiates, modes))),
            pyro.validation_enabled(False),
            pyro.get_param_store().scope(),
        ):
            yield
    finally:
        for module, mode in modes.items():
            if module.training != mode:
                module.training = mode


@contextmanager
def rehearsing(networks: nn.Module) -> Iterator[None]:
    """Training mode, after which every buffer, such as a batch norm's, is as it was."""
    weights = dict(networks.named_parameters(remove_duplicate=False))
    buffers = copy.deepcopy({k: v for k, v in networks.state_dict().items() if k not in weights})
    with evaluating(networks):
        networks.train()
        try:
            yield
        finally:
            networks.load_state_dict(buffers, strict=False)
