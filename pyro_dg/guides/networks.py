"""The learnt weights of a new domain's guide: those that ship, or a researcher's own."""

from functools import cache
from pathlib import Path
from typing import Self

import safetensors.torch
import torch
from torch import nn

from pyro_dg.devices import seeded
from pyro_dg.errors import InputError
from pyro_dg.nets.new_domain.accuracy import AccuracyNetwork
from pyro_dg.nets.new_domain.sweeps import SweepNetwork

SHIPPED = Path(__file__).with_name("amortized.safetensors")


class GuideNetworks(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.sweeps = SweepNetwork()
        self.accuracy = AccuracyNetwork()

    @classmethod
    def read(cls, path: str | Path) -> Self:
        with seeded(torch.device("cpu"), 0):  # so that the caller's random stream is left alone
            networks = cls()
        try:
            networks.load_state_dict(safetensors.torch.load_file(Path(path).expanduser()))
        except (OSError, RuntimeError, safetensors.SafetensorError) as error:
            raise InputError(
                f"{path} holds no weights of this version's guide for a new domain. Give a file "
                "that `pyro-dg amortize` wrote."
            ) from error
        return networks.eval().requires_grad_(False)


@cache
def shipped_networks() -> GuideNetworks:
    return GuideNetworks.read(SHIPPED)
