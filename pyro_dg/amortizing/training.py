"""Fitting the guide's networks to episodes."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn

from pyro_dg.amortizing.episodes import Episodes, batches
from pyro_dg.amortizing.held_out import HeldOut
from pyro_dg.amortizing.objective import CAUTIOUS_WEIGHTS, WEIGHTS, accuracies, pinball_loss, terms
from pyro_dg.console import track
from pyro_dg.devices import seeded
from pyro_dg.guides.networks import GuideNetworks
from pyro_dg.nets.new_domain.accuracy import AccuracyNetwork

STEPS, EPISODES_IN_A_STEP = 10_000, 12
_LEARNING_RATE, _WEIGHT_DECAY = 5e-3, 0.15
_CAUTIOUS_SHARE, _CAUTIOUS_RATE = 0.2, 1.5e-3
"""The last share of the steps, whose sweeps the accuracy network also learns from."""
_CALIBRATING_BATCH = 256


def fit_networks(pool: Mapping[str, Sequence[HeldOut]], steps: int, seed: int) -> GuideNetworks:
    cautious_steps = math.ceil(_CAUTIOUS_SHARE * steps)
    stream = batches(pool, EPISODES_IN_A_STEP, np.random.default_rng(seed))
    stream = iter(track(islice(stream, steps), "Training", steps))
    with seeded(torch.device("cpu"), seed), torch.enable_grad():
        networks, rows = GuideNetworks(), list[Tensor]()

        def losses(weights: Mapping[str, float], some: Iterable[Episodes]) -> Iterator[Tensor]:
            for episodes in some:
                sweeps = list(networks.sweeps(episodes.samples))
                if weights is CAUTIOUS_WEIGHTS:
                    with torch.no_grad():
                        rows.extend(accuracies(episodes, sweeps[-1]))
                named = terms(networks.sweeps, sweeps, episodes)
                yield torch.stack([weight * named[name] for name, weight in weights.items()]).sum()

        first = steps - cautious_steps
        _minimize(networks.sweeps, losses(WEIGHTS, islice(stream, first)), first)
        _minimize(networks.sweeps, losses(CAUTIOUS_WEIGHTS, stream), cautious_steps, _CAUTIOUS_RATE)
        calibrate(networks.accuracy, torch.cat(rows), steps // 4 + 1)
    return networks.eval().requires_grad_(False)


def calibrate(network: AccuracyNetwork, rows: Tensor, steps: int) -> None:
    draws = (rows[torch.randint(len(rows), (_CALIBRATING_BATCH,))] for _ in range(steps))
    _minimize(network, (pinball_loss(network, some) for some in draws), steps)


def _minimize(
    network: nn.Module, losses: Iterable[Tensor], steps: int, rate: float = _LEARNING_RATE
) -> None:
    """By Muon for the hidden layers' matrices, and by Adam for the rest."""
    layers = [m for m in network.modules() if isinstance(m, nn.Linear) and m.out_features >= 32]
    matrices = {layer.weight: None for layer in layers}
    optimizers = [
        torch.optim.Muon(matrices, rate, _WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam([p for p in network.parameters() if p not in matrices], rate),
    ]
    for step, loss in enumerate(losses):
        network.zero_grad()
        loss.backward()
        if not nn.utils.clip_grad_norm_(network.parameters(), 1.0).isfinite():
            continue
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = rate * min(
                (step + 1) / 50, 1.3 * (1 - step / steps), 1
            )
            optimizer.step()
