"""The wrapper around every encoder and decoder."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor, nn

from pyro_dg.errors import InputError

# One function runs every network, so torch's usual limit of 8 variants would soon be reached.
_MOST_VARIANTS = 128


class Network(nn.Module):
    """Runs layers on each example of a batch, whatever plates lie to its left.

    `in_bf16` and `is_compiled` act in training mode only. Either way the result is float32,
    which heads and likelihoods need.
    """

    def __init__(self, *layers: nn.Module, input_dims: int, out_features: int):
        super().__init__()
        self.layers = nn.Sequential(*layers)
        self.input_dims = input_dims
        self.out_features = out_features
        self.most_at_once = 512
        """Outside training it takes more examples, such as a whole domain, in parts."""
        self.in_bf16 = False
        self.is_compiled = False

    def forward(self, inputs: Tensor) -> Tensor:
        plates = inputs.shape[: -self.input_dims]
        flat = inputs.reshape(-1, *inputs.shape[-self.input_dims :])
        if flat.dim() == 4:
            # Only inputs: pyro.module would register a copy of a channels-last weight.
            flat = flat.to(memory_format=torch.channels_last)
        if self.training:
            outputs = (_run_compiled if self.is_compiled else _run)(self.layers, flat, self.in_bf16)
        elif not torch.compiler.is_compiling() and len(flat) > self.most_at_once:
            outputs = torch.cat([self.layers(part) for part in flat.split(self.most_at_once)])
        else:
            outputs = self.layers(flat)
        return outputs.reshape(*plates, *outputs.shape[1:])


def require_compiler(device: torch.device) -> None:
    """Fail now, and not in the first step of a run."""
    _run_compiled(nn.ReLU(), torch.zeros(8, device=device), False)


def _run(layers: nn.Module, inputs: Tensor, in_bf16: bool) -> Tensor:
    if not in_bf16:
        return layers(inputs)
    with torch.autocast(inputs.device.type, torch.bfloat16):
        return layers(inputs).float()


def _run_compiled(layers: nn.Module, inputs: Tensor, in_bf16: bool) -> Tensor:
    run = _compiled()
    try:
        with torch._dynamo.config.patch(recompile_limit=_MOST_VARIANTS):
            return run(layers, inputs, in_bf16)
    except torch._dynamo.exc.ShortenTraceback as error:  # what every backend's failure is
        cause = " ".join(str(getattr(error, "inner_exception", error)).split())[:300]
        raise InputError(
            f"torch.compile failed ({cause}). It needs a C++ compiler, and Triton on a GPU. "
            "Install them, or train with --set compile=false."
        ) from error


@cache
def _compiled() -> Callable[[nn.Module, Tensor, bool], Tensor]:
    return torch.compile(_run)
