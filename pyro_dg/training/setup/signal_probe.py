"""A short trial of whether a signal's waveform tells of a number, or only its trends do.

Where a number drifts slowly, convolutions learn the noise of the overlapping windows by heart.
Their training error does not show that, so both encoders predict recordings that they never saw.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pyro_dg.console import track
from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.settings import PreprocessingSettings
from pyro_dg.datasets.splitting.holdout import hold_out
from pyro_dg.datasets.storage.cache import cached_array
from pyro_dg.datasets.storage.fingerprint import fingerprint
from pyro_dg.devices import arithmetic_of, seeded
from pyro_dg.kinds.signal import DECAY_FOR_NUMBERS, LEARNING_RATE
from pyro_dg.kinds.signal_scaling import ChannelScaler
from pyro_dg.nets import encoders, signals
from pyro_dg.outcomes.numbers.outcome import Numbers
from pyro_dg.version import __version__

CANDIDATES = ("trends", "both")
STEPS, BATCH_SIZE = 800, 64
"""Nearly a run's length, since learning by heart sets in late."""
_HELD_OUT = 0.25
_MOST_SCORED = 3000


def probe_scores(sources: Examples, steps: int, device: torch.device) -> dict[str, float]:
    """Each candidate's R2. Empty if nothing can be held out. No run's seed has a say."""
    rng, numbers = np.random.default_rng(0), Numbers.of(sources)
    is_held_out = hold_out(sources.strata, sources.groups, _HELD_OUT, rng)
    if not (is_held_out.any() and numbers.scale):
        return {}
    train = sources.take(~is_held_out)
    test = sources.take(rng.permutation(np.flatnonzero(is_held_out))[:_MOST_SCORED])

    def fill(scores: np.ndarray) -> None:
        for place, name in enumerate(track(CANDIDATES, "Trying two encoders")):
            with seeded(device, 0):
                found = _predict(name, train, numbers.targets(train), test, steps, device)
            scores[place] = 1 - np.square(found - numbers.targets(test)).mean()

    key = f"signal probe {__version__} with {steps} steps of {fingerprint(sources)}"
    key += f" without {fingerprint(test)} on {arithmetic_of(device)}"
    scores = cached_array(key, (len(CANDIDATES),), np.float32, fill)
    return {name: round(float(score), 4) for name, score in zip(CANDIDATES, scores, strict=True)}


def _predict(
    name: str, train: Examples, y: np.ndarray, test: Examples, steps: int, device: torch.device
) -> np.ndarray:
    scaler = ChannelScaler(train.shape, 0)
    scaler.fit(train, PreprocessingSettings())
    encoder = encoders.encoder([signals.ENCODERS[name](train.shape)], train.shape)
    network = nn.Sequential(encoder, nn.Linear(encoder.out_features, 1)).to(device)

    def predicted(inputs: np.ndarray) -> Tensor:
        return network(scaler.views(torch.from_numpy(inputs))[0].to(device))[:, 0]

    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=DECAY_FOR_NUMBERS, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, total_steps=steps)
    for index in np.random.default_rng(0).integers(len(train), size=(steps, BATCH_SIZE)):
        optimizer.zero_grad()
        targets = torch.from_numpy(y[index]).to(device)
        F.huber_loss(predicted(train.inputs(index)), targets).backward()
        optimizer.step()
        schedule.step()
    network.eval()
    with torch.no_grad():
        found = torch.cat([predicted(part.inputs()) for part in test.in_chunks(BATCH_SIZE)])
    return found.cpu().numpy()
