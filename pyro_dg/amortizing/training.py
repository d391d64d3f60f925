"""Fitting the guide's networks to episodes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn

from pyro_dg.amortizing.episodes import batches
from pyro_dg.amortizing.held_out import HeldOut
from pyro_dg.amortizing.objective import WEIGHTS, accuracies, pinball_loss, terms
from pyro_dg.console import track
from pyro_dg.devices import seeded
from pyro_dg.guides.networks import GuideNetworks
from pyro_dg.nets.new_domain.accuracy import AccuracyNetwork

STEPS, EPISODES_IN_A_STEP = 8000, 12
_LEARNING_RATE, _WEIGHT_DECAY = 5e-3, 0.15
_CALIBRATING_SHARE, _CALIBRATING_BATCH = 0.5, 256
"""The accuracy network learns from what the sweeps gave in this last share of the steps."""


def fit_networks(pool: Mapping[str, Sequence[HeldOut]], steps: int, seed: int) -> GuideNetworks:
    with seeded(torch.device("cpu"), seed), torch.enable_grad():
        networks, rows = GuideNetworks(), list[Tensor]()

        def losses() -> Iterator[Tensor]:
            stream = batches(pool, EPISODES_IN_A_STEP, np.random.default_rng(seed))
            for step, episodes in enumerate(track(islice(stream, steps), "Training", steps), 1):
                sweeps = list(networks.sweeps(episodes.samples))
                if step > (1 - _CALIBRATING_SHARE) * steps:
                    with torch.no_grad():
                        rows.extend(accuracies(episodes, sweeps[-1]))
                named = terms(networks.sweeps, sweeps, episodes)
                yield torch.stack([WEIGHTS[name] * term for name, term in named.items()]).sum()

        _minimize(networks.sweeps, losses(), steps)
        calibrate(networks.accuracy, torch.cat(rows), steps // 2 + 1)
    return networks.eval().requires_grad_(False)


def calibrate(network: AccuracyNetwork, rows: Tensor, steps: int) -> None:
    draws = (rows[torch.randint(len(rows), (_CALIBRATING_BATCH,))] for _ in range(steps))
    _minimize(network, (pinball_loss(network, some) for some in draws), steps)


def _minimize(network: nn.Module, losses: Iterable[Tensor], steps: int) -> None:
    """By Muon for the hidden layers' matrices, and by Adam for the rest."""
    layers = [m for m in network.modules() if isinstance(m, nn.Linear) and m.out_features >= 32]
    matrices = {layer.weight: None for layer in layers}
    optimizers = [
        torch.optim.Muon(matrices, _LEARNING_RATE, _WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam([p for p in network.parameters() if p not in matrices], _LEARNING_RATE),
    ]
    for step, loss in enumerate(losses):
        network.zero_grad()
        loss.backward()
        if not nn.utils.clip_grad_norm_(network.parameters(), 1.0).isfinite():
            continue
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = _LEARNING_RATE * min(
                (step + 1) / 50, 1.3 * (1 - step / steps), 1
            )
            optimizer.step()
