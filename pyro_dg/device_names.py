"""The names of devices, which settings check without torch."""

import re

from pyro_dg.errors import InputError


def device_name(name: str) -> str:
    """`name`, if it is one that `choose_device` takes."""
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", name):
        raise InputError(
            f"pyro-dg runs on a CPU or a CUDA GPU, and not on {name!r}. "
            "Give --device auto, cpu, cuda, or a GPU's number as in cuda:1."
        )
    return name
