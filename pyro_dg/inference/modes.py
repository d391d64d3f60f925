"""Running networks outside of a training step."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

import pyro
import torch
from torch import nn


def differentiates(networks: nn.Module) -> bool:
    """Whether a model among them takes gradients of its own."""
    return any(getattr(module, "differentiates", False) for module in networks.modules())


@contextmanager
def evaluating(networks: nn.Module) -> Iterator[None]:
    """Evaluation mode, no needless gradients, and a parameter store apart from the user's."""
    modes = {module: module.training for module in networks.modules()}
    networks.eval()
    try:
        with (
            torch.set_grad_enabled(differentiates(networks)),
            pyro.validation_enabled(False),
            pyro.get_param_store().scope(),
        ):
            yield
    finally:
        for module, mode in modes.items():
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
