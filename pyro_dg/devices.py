"""Choosing a device, seeding its random numbers, and counting the processes of `torchrun`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
import torch.distributed as dist

from pyro_dg.errors import InputError, unknown_name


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


def process_count() -> int:
    return int(os.environ["WORLD_SIZE"]) if _is_launched() else 1


def process_rank() -> int:
    return int(os.environ["RANK"]) if _is_launched() else 0


def _is_launched() -> bool:
    # WORLD_SIZE alone is not enough: clusters also set it for jobs that have nothing in common.
    return dist.is_available() and dist.is_torchelastic_launched()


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
