"""Augmentation of whole batches of signals: of their scaled samples, or of their band powers.

Every signal gets its own random draw, made on the batch's device.
"""

import math
from collections.abc import Callable, Collection, Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

Changes = Mapping[str, Callable[[Tensor], Tensor]]


def augment(signals: Tensor, changes: Changes, names: Collection[str]) -> Tensor:
    for name, change in changes.items():
        if name in names:
            signals = change(signals)
    return signals


def _shift(samples: Tensor) -> Tensor:
    """A move in time by up to a tenth of the length. The end that comes free is mirrored."""
    count, _, steps = samples.shape
    most, device = steps // 10, samples.device
    every_move = F.pad(samples, (most, most), "reflect").unfold(2, steps, 1)
    moves = torch.randint(2 * most + 1, (count,), device=device)
    return every_move[torch.arange(count, device=device), :, moves]


def _gain(samples: Tensor) -> Tensor:
    """A factor for the whole signal, and another for each channel."""
    each = _uniform(samples, -0.3, 0.3, samples.shape[1])
    return samples * (_uniform(samples, -0.3, 0.3) + each).exp()


def _noise(samples: Tensor) -> Tensor:
    """White noise of up to a tenth of each channel's own spread. A batch shares one draw of it."""
    level = samples.std(2, keepdim=True, correction=0) * _uniform(samples, 0, 0.1)
    return samples + level * torch.randn_like(samples[:1])


def _masking(signals: Tensor) -> Tensor:
    """A stretch of up to 15% of the length is set to the mean."""
    time = torch.linspace(0, 1, signals.shape[-1], device=signals.device)
    is_hidden = (time - _uniform(signals, 0, 1)).abs() < _uniform(signals, 0, 0.075)
    return torch.where(is_hidden, signals.mean(-1, keepdim=True), signals)


def _shift_bands(powers: Tensor) -> Tensor:
    """A move in time, a change of pace by up to a quarter, and a move by up to one band in 32."""
    pace, start, pitch = (_uniform(powers, -most, most).flatten() for most in (0.25, 0.15, 0.06))
    zero, one = torch.zeros_like(pace), torch.ones_like(pace)
    moves = torch.stack([pace.exp(), zero, start, zero, one, pitch], 1).unflatten(1, (2, 3))
    grid = F.affine_grid(moves, list(powers.shape), align_corners=False)  # it spans [-1, 1]
    levels = (powers + 1e-12).log()
    return F.grid_sample(levels, grid, padding_mode="border", align_corners=False).exp()


def _gain_bands(powers: Tensor) -> Tensor:
    """Another loudness, and another microphone: a gain that varies smoothly with frequency."""
    return powers * (_uniform(powers, -1.5, 1.5) + 0.5 * _ripples(powers, 4)).exp()


def _noise_bands(powers: Tensor) -> Tensor:
    """A hiss of any colour, some 9 to 35 dB below the signal."""
    level = _uniform(powers, -8, -2) + _ripples(powers, 1) + 0.4 * torch.randn_like(powers)
    return powers + powers.mean((2, 3), keepdim=True) * level.exp()


OF_SAMPLES: Changes = {"shift": _shift, "gain": _gain, "masking": _masking, "noise": _noise}
"""For [n, channels, time]."""
OF_POWERS: Changes = {"shift": _shift_bands, "gain": _gain_bands, "noise": _noise_bands}
"""For [n, channels, bands, frames]."""
OF_LOG_POWERS: Changes = {"masking": _masking}


def _uniform(signals: Tensor, low: float, high: float, channels: int = 1) -> Tensor:
    return signals.new_empty(len(signals), channels, *[1] * (signals.dim() - 2)).uniform_(low, high)


def _ripples(powers: Tensor, count: int) -> Tensor:
    """[n, 1, bands, 1]: a random mix of the `count` slowest cosines across the bands."""
    device = powers.device
    angles = torch.linspace(0, math.pi, powers.shape[2], device=device)
    cosines = torch.outer(torch.arange(1, count + 1, device=device), angles).cos()
    return (torch.randn(len(powers), count, device=device) @ cosines)[:, None, :, None]
