"""Choosing a device, how the networks run on it, and seeding its random numbers."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn

from pyro_dg.errors import InputError, unknown_name
from pyro_dg.nets.network import Network, require_compiler
from pyro_dg.runs.settings import TrainingSettings


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        return torch.device("cpu")
    kind, _, number = name.partition(":")
    if kind != "cuda" or not (number or "0").isdigit():
        raise unknown_name("device", name, ["auto", "cpu", "cuda"])
    if not torch.cuda.is_available():
        raise InputError(
            f"Device {name!r} was asked for, but PyTorch finds no CUDA GPU. Use --device cpu, "
            "or check the driver with nvidia-smi and install a CUDA build of PyTorch."
        )
    index, count = int(number or torch.cuda.current_device()), torch.cuda.device_count()
    if index >= count:
        raise unknown_name("device", name, [f"cuda:{i}" for i in range(count)])
    return torch.device("cuda", index)


def accelerate(owner: nn.Module, settings: TrainingSettings, device: torch.device) -> None:
    """Apply `precision` and `compile` to every encoder and decoder in `owner`."""
    in_bf16 = settings.precision == "bf16"
    if in_bf16 and device.type == "cuda" and torch.cuda.get_device_capability(device)[0] < 8:
        raise InputError(
            f"The {torch.cuda.get_device_name(device)} has no bf16 arithmetic. "
            "Train with --set precision=float32."
        )
    if settings.compile:
        require_compiler(device)
    for network in owner.modules():
        if isinstance(network, Network):
            network.in_bf16, network.is_compiled = in_bf16, settings.compile


@contextmanager
def seeded(device: torch.device, *key: int) -> Iterator[None]:
    """Draw from a stream that `key` alone decides, and leave the caller's stream as it was.

    Every step is seeded this way, so the position in a run is all its random state.
    """
    seed = int(np.random.SeedSequence([len(key), *key]).generate_state(1)[0])
    gpus = [device.index] if device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu].manual_seed(seed)
        yield
