"""Leaner stand-ins for plain layers on a CPU, with the same parameters and results."""

import torch
from torch import Tensor

from pyro_dg.nets.cpu_kernels.gated import gated_convolutions

__all__ = ["gated_convolutions", "suits"]


def suits(inputs: Tensor) -> bool:
    """Whether these kernels apply. A GPU, autocast and the compiler bring better ones."""
    return inputs.is_cpu and not (torch.compiler.is_compiling() or torch.is_autocast_enabled("cpu"))
