"""Encoders and a decoder for signals, [channels, time]."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from pyro_dg.nets.decoders import dense
from pyro_dg.nets.spectrum import BandPowers

Shape = tuple[int, ...]

_MOST_POINTS = 100
"""The first convolution strides so that about this many points in time remain."""


class SampleEncoder(nn.Module):
    """Two small networks, each averaged over time: one of the samples, one of their band powers.

    The first sees a waveform's shape. The second sees level and rhythm, which the first would need
    much data to learn, and more the longer a window is.
    """

    def __init__(self, shape: Shape):
        super().__init__()
        channels, steps = shape
        stride = math.ceil(steps / _MOST_POINTS)
        self.of_samples = _convolutions(channels, (32, 48, 64), kernel=5, stride=stride)
        self.band_powers = BandPowers(steps)
        rows = channels * (self.band_powers.bands + 1)
        self.of_frames = nn.Sequential(
            nn.BatchNorm1d(rows, affine=False), _convolutions(rows, (32, 32, 32), kernel=3)
        )

    def forward(self, samples: Tensor) -> Tensor:
        levels = (self.band_powers(samples) + 1e-3).log().flatten(1, 2)
        frames = torch.cat([levels, self.band_powers.in_frames(samples).mean(3)], 1)
        return torch.cat([self.of_samples(samples).mean(2), self.of_frames(frames).mean(2)], 1)


class TrendEncoder(nn.Module):
    """Two layers on a line through each channel, and on how far the last sample lies from it."""

    weights: Tensor

    def __init__(self, shape: Shape):
        super().__init__()
        channels, steps = shape
        time = torch.linspace(-1, 1, steps)
        level, slope = torch.full((steps,), 1 / steps), time / time.square().sum()
        last = (time == 1).float() - level - slope
        self.register_buffer("weights", torch.stack([level, slope, last], 1), persistent=False)
        self.layers = nn.Sequential(
            nn.Linear(3 * channels, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU()
        )

    def forward(self, samples: Tensor) -> Tensor:
        return self.layers((samples @ self.weights).flatten(1))


class TrendAndSampleEncoder(nn.Module):
    def __init__(self, shape: Shape):
        super().__init__()
        self.trends, self.waveform = TrendEncoder(shape), SampleEncoder(shape)

    def forward(self, samples: Tensor) -> Tensor:
        return torch.cat([self.trends(samples), self.waveform(samples)], 1)


ENCODERS: dict[str, Callable[[Shape], nn.Module]] = {
    "waveform": SampleEncoder,
    "trends": TrendEncoder,
    "both": TrendAndSampleEncoder,
}


class SpectrogramEncoder(nn.Module):
    """Reads how each band changes apart from its mean, which a voice or a microphone moves.

    The means have a narrow path of their own, since they are all there is to a steady sound.
    """

    def __init__(self, shape: Shape):
        super().__init__()
        bands, frames = shape
        stride = math.ceil(frames / _MOST_POINTS)
        self.of_changes = _convolutions(bands, (48, 48, 64), kernel=5, stride=stride)
        self.standardized = nn.BatchNorm1d(bands, affine=False)
        self.of_means = nn.Sequential(nn.Linear(bands, 16), nn.ReLU())

    def forward(self, levels: Tensor) -> Tensor:
        changes = self.of_changes(levels - levels.mean(2, keepdim=True)).amax(2)
        return torch.cat([changes, self.of_means(self.standardized(levels).mean(2))], 1)


def _convolutions(inputs: int, widths: Shape, *, kernel: int, stride: int = 1) -> nn.Module:
    """Each layer after the first halves the length."""
    layers: list[nn.Module] = []
    for outputs in widths:
        span = max(kernel, 2 * stride - 1)
        convolution = nn.Conv1d(inputs, outputs, span, stride, span // 2, bias=False)
        layers += [convolution, nn.BatchNorm1d(outputs), nn.ReLU(inplace=True)]
        inputs, stride = outputs, 2
    return nn.Sequential(*layers)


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
