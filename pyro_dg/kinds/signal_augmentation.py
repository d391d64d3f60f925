"""Augmentation of whole batches of scaled signals [n, channels, time].

Every signal gets its own random draw, made on the batch's device.
"""

from collections.abc import Callable, Collection

import torch
from torch import Tensor


def shift(signals: Tensor) -> Tensor:
    """A move in time by up to a tenth of the length. The end that comes free is mirrored."""
    last = signals.shape[2] - 1
    moves = (_uniform(signals, -0.1, 0.1) * last).round().long()
    places = (torch.arange(last + 1, device=signals.device) + moves).abs()
    return signals.gather(2, (last - (last - places).abs()).expand_as(signals))


def gain(signals: Tensor) -> Tensor:
    """A factor for the whole signal, and another for each channel."""
    each = _uniform(signals, -0.3, 0.3, signals.shape[1])
    return signals * (_uniform(signals, -0.3, 0.3) + each).exp()


def noise(signals: Tensor) -> Tensor:
    """White noise of up to a tenth of each channel's own spread."""
    level = signals.std(2, keepdim=True, correction=0) * _uniform(signals, 0, 0.1)
    return signals + level * torch.randn_like(signals)


def masking(signals: Tensor) -> Tensor:
    """A stretch of up to 15% of the length is set to the channel's mean."""
    time = torch.linspace(0, 1, signals.shape[2], device=signals.device)
    is_hidden = (time - _uniform(signals, 0, 1)).abs() < _uniform(signals, 0, 0.075)
    return torch.where(is_hidden, signals.mean(2, keepdim=True), signals)


_IN_ORDER: tuple[Callable[[Tensor], Tensor], ...] = (shift, gain, masking, noise)
NAMES = tuple(change.__name__ for change in _IN_ORDER)


def augment(signals: Tensor, names: Collection[str]) -> Tensor:
    for change in _IN_ORDER:
        if change.__name__ in names:
            signals = change(signals)
    return signals


def _uniform(signals: Tensor, low: float, high: float, channels: int = 1) -> Tensor:
    return signals.new_empty(len(signals), channels, 1).uniform_(low, high)
