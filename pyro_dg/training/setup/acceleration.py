"""How the encoders and decoders run while they train."""

import torch
from torch import nn

from pyro_dg.errors import InputError
from pyro_dg.inference.modes import differentiates
from pyro_dg.nets.network import Network, require_compiler
from pyro_dg.runs.settings import TrainingSettings


def accelerate(owner: nn.Module, settings: TrainingSettings, device: torch.device) -> None:
    """Apply `precision` and `compile` to every encoder and decoder in `owner`."""
    in_bf16 = settings.precision == "bf16"
    if in_bf16 and device.type == "cuda" and torch.cuda.get_device_capability(device)[0] < 8:
        raise InputError(
            f"The {torch.cuda.get_device_name(device)} has no bf16 arithmetic. "
            "Train with --set precision=float32."
        )
    if settings.compile:
        if differentiates(owner):
            raise InputError(
                "This model takes gradients of its own, which compiled networks cannot "
                "differentiate again. Train with --set compile=false."
            )
        if settings.objective == "iwae":
            raise InputError(
                "The gradient of objective=iwae passes through the decoder twice, which a compiled "
                "one cannot do. Train with --set compile=false."
            )
        require_compiler(device)
    for network in owner.modules():
        if isinstance(network, Network):
            network.in_bf16, network.is_compiled = in_bf16, settings.compile
