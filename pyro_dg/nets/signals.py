"""Layers for signals, [channels, time]. They use only operations that any exporter knows."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pyro_dg.nets.decoders import dense

Shape = tuple[int, ...]

_MOST_BANDS = 32
_FRAME_LENGTHS = (16, 512)
_USUAL_FRAMES = 50


class Spectrogram(nn.Module):
    """Log power in mel-like bands, with every channel's bands as channels: [C * bands, frames]."""

    waves: Tensor
    bands: Tensor

    def __init__(self, shape: Shape):
        super().__init__()
        channels, steps = shape
        shortest, longest = _FRAME_LENGTHS
        length = 2 ** round(math.log2(2 * steps / _USUAL_FRAMES))
        length = min(max(length, shortest), longest)
        self.hop = length // 2
        self.hops = max(2, math.ceil(steps / self.hop))
        self.padding = self.hops * self.hop - steps
        bands = _mel_bands(self.hop + 1, min(_MOST_BANDS, length // 4))
        self.out_shape = (channels * bands.shape[1], self.hops - 1)
        angles = torch.outer(torch.arange(length), torch.arange(self.hop + 1)) * math.tau / length
        taper = torch.hann_window(length)[:, None]
        waves = torch.cat([angles.cos(), angles.sin()], 1) * taper / taper.norm()
        self.register_buffer("waves", waves, persistent=False)
        self.register_buffer("bands", bands.repeat(2, 1), persistent=False)

    def forward(self, signals: Tensor) -> Tensor:
        halves = F.pad(signals, (0, self.padding)).unflatten(2, (self.hops, self.hop))
        frames = torch.cat([halves[:, :, :-1], halves[:, :, 1:]], 3)
        power = ((frames @ self.waves).square() @ self.bands).transpose(2, 3).flatten(1, 2)
        return (power + 1e-4).log() / 4


def _mel_bands(frequencies: int, count: int) -> Tensor:
    """Triangles [frequencies, count], on the mel scale of a sound at 8 kHz."""
    mels = torch.linspace(0, 4000 / 700, frequencies).log1p()
    places = mels / mels[-1] * (count + 1)
    weights = (1 - (places[:, None] - torch.arange(1, count + 1)).abs()).clamp(min=0)
    return weights / weights.sum(0)


class _OverTime(nn.Module):
    def forward(self, maps: Tensor) -> Tensor:
        return maps.mean(2)


def _block(inputs: int, outputs: int, stride: int) -> nn.Module:
    kernel = max(5, 2 * stride + 1)
    return nn.Sequential(
        nn.Conv1d(inputs, outputs, kernel, stride, kernel // 2, bias=False),
        nn.BatchNorm1d(outputs),
        nn.ReLU(inplace=True),
    )


def compact(shape: Shape) -> list[nn.Module]:
    """The class encoder."""
    channels, steps = shape
    stride = math.ceil(steps / 100)
    return [_block(channels, 32, stride), _block(32, 48, 2), _block(48, 64, 2), _OverTime()]


def trunk(shape: Shape) -> list[nn.Module]:
    """The style encoder. Without BatchNorm, an example's style does not depend on its batch."""
    channels, steps = shape
    patch = math.ceil(steps / 32)
    return [
        nn.Conv1d(channels, 32, patch, stride=patch),
        nn.ReLU(inplace=True),
        nn.Conv1d(32, 32, 3, stride=2, padding=1),
        nn.ReLU(inplace=True),
        nn.Flatten(),
        nn.Linear(32 * math.ceil(steps // patch / 2), 128),
        nn.ReLU(inplace=True),
    ]


class PatchDecoder(nn.Module):
    """Lays out features on a coarse time grid, and unfolds each point into a patch of steps."""

    POINTS = 16

    def __init__(self, code_dim: int, outputs: int, steps: int):
        super().__init__()
        self.steps, self.patch = steps, math.ceil(steps / self.POINTS)
        self.patches = nn.Sequential(
            *dense(code_dim, 128, 32 * self.POINTS),
            nn.ReLU(inplace=True),
            nn.Unflatten(1, (32, self.POINTS)),
            nn.Conv1d(32, outputs * self.patch, 3, padding=1),
        )

    def forward(self, code: Tensor) -> Tensor:
        patches = self.patches(code).unflatten(1, (-1, self.patch))
        return patches.transpose(2, 3).flatten(2)[..., : self.steps]
