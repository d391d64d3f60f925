"""The libraries and hardware that a run is computed with."""

import platform
from importlib.metadata import version

import torch

from pyro_dg.console import log
from pyro_dg.devices import process_count
from pyro_dg.runs.config import RunConfig
from pyro_dg.version import __version__

_LIBRARIES = ("torch", "torchvision", "pyro-ppl", "funsor", "numpy")


def versions() -> dict[str, str]:
    own = {"python": platform.python_version(), "pyro-dg": __version__}
    return own | {name: version(name) for name in _LIBRARIES}


def hardware(device: torch.device) -> dict[str, str | int]:
    return {"device": device.type, "threads": torch.get_num_threads(), "processes": process_count()}


def warn_of_other_arithmetic(config: RunConfig, device: torch.device) -> None:
    """Sums are rounded differently on other threads, devices and libraries."""
    then, now = config.hardware | config.versions, hardware(device) | versions()
    changes = [f"{k} {then[k]} (now {now[k]})" for k in now if then.get(k, now[k]) != now[k]]
    if changes:
        log.warning(
            f"This run began with {', '.join(changes)}. It goes on, but will not equal an "
            "unbroken run bit for bit."
        )
