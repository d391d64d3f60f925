"""Predicting with draws from the posterior, in place of its centre."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from pyro.poutine.messenger import Messenger
from torch import Tensor, nn

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.devices import seeded
from pyro_dg.errors import InputError
from pyro_dg.inference.domain_latents import is_latent
from pyro_dg.nets.network import Network

MOST_SAMPLES = 10_000


def check_samples(samples: Any, adapt: bool) -> None:
    if samples is None:
        return
    if adapt:
        raise InputError(
            "Each draw would need an adaptation of its own, so samples does not go with adapt. "
            "Adapt the run first, and give samples to the adapted run's predict."
        )
    if isinstance(samples, bool) or samples not in range(1, MOST_SAMPLES + 1):
        raise InputError(f"samples is {samples!r}. Give a whole number from 1 to {MOST_SAMPLES:,}.")


def drawn_logits(
    logits: Callable[[], Tensor], samples: int, networks: nn.Module, batch: Batch
) -> Tensor:
    """[samples, ...] of `logits`, which runs a guide among the `networks` on `batch`."""
    with _encoding_once(networks, batch):
        draws = [_Drawing(number, batch.x.device)(logits)() for number in range(int(samples))]
    return torch.stack(draws)


@contextmanager
def _encoding_once(networks: nn.Module, batch: Batch) -> Iterator[None]:
    """No draw changes what an encoder makes of the inputs, and that is most of the work."""

    def remembering(forward: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
        once = cache(forward)
        return lambda x: once(x).clone() if x is batch.x or x is batch.x_aug else forward(x)

    encoders = [module for module in networks.modules() if isinstance(module, Network)]
    for encoder in encoders:
        vars(encoder)["forward"] = remembering(encoder.forward)
    try:
        yield
    finally:
        for encoder in encoders:
            del encoder.forward


class _Drawing(Messenger):
    """Each site has a seed of its own, so that a shared latent is the same in every batch."""

    def __init__(self, number: int, device: torch.device):
        super().__init__()
        self.number, self.device, self.sites_passed = number, device, 0

    def _pyro_sample(self, msg: Any) -> None:
        if is_latent(msg):
            self.sites_passed += 1
            with seeded(self.device, self.number, self.sites_passed):
                msg["value"] = msg["fn"].sample()
