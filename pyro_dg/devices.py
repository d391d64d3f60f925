"""Choosing a device, seeding its random numbers, and counting the processes of `torchrun`."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
import torch.distributed as dist

from pyro_dg.console import log
from pyro_dg.device_names import device_name
from pyro_dg.errors import InputError, unknown_name

_OLDER_BUILD = "install a build of PyTorch for an older CUDA, such as 12.6, from pytorch.org."
_CURES = {
    "no kernel image": f"This build has no code for so old a card: {_OLDER_BUILD}",
    "driver": f"Update the NVIDIA driver, or {_OLDER_BUILD}",
}
_OTHER_CURE = "See with nvidia-smi whether the GPU is free, or use --device cpu."


def device_meant(name: str) -> str:
    """PYRO_DG_DEVICE stands in for "auto"."""
    return device_name(os.environ.get("PYRO_DG_DEVICE") or name if name == "auto" else name)


def working_gpu(name: str) -> torch.device:
    """The process then holds a CUDA context on that GPU until it ends."""
    number = name.partition(":")[2]
    # The count is the driver's, and includes GPUs that this build of torch cannot use.
    if not (count := torch.cuda.device_count()):
        raise InputError(
            f"Device {name!r} was asked for, but PyTorch finds no CUDA GPU. Use --device cpu, "
            "or check the driver with nvidia-smi and install a CUDA build of PyTorch."
        )
    if int(number or 0) >= count:
        raise unknown_name("device", name, [f"cuda:{i}" for i in range(count)])
    try:
        device = torch.device("cuda", int(number or torch.cuda.current_device()))
        _try_a_kernel(device)
    except RuntimeError as error:
        cause = str(error).partition("\n")[0].partition(". ")[0]
        cure = next((cure for sign, cure in _CURES.items() if sign in cause), _OTHER_CURE)
        raise InputError(
            f"PyTorch {torch.__version__} cannot use the GPU ({cause}). {cure}"
        ) from error
    return device


def choose_device(name: str, check: Callable[[str], torch.device] = working_gpu) -> torch.device:
    """With "auto", a GPU that does not work is passed over, but not in silence."""
    name = device_meant(name)
    if name == "cpu" or (name == "auto" and not torch.cuda.device_count()):
        return torch.device("cpu")
    try:
        return check("cuda" if name == "auto" else name)
    except InputError as error:
        if name != "auto":
            raise
        log.warning(f"Using the CPU. {error}")
        return torch.device("cpu")


def arithmetic_of(device: torch.device) -> str:
    """What decides how results are rounded there. TF32 keeps only three digits."""
    if device.type != "cuda":
        return device.type
    convolutions = torch.backends.cudnn.conv.fp32_precision  # type: ignore[attr-defined]
    return f"{torch.cuda.get_device_name(device)} with {convolutions}"


def _try_a_kernel(device: torch.device) -> None:
    torch.ones(2, device=device).sum().item()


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
