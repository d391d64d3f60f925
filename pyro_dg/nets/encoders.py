"""Layers from an input to a vector of features."""

import math

import torch
from torch import Tensor, nn

from pyro_dg.errors import InputError
from pyro_dg.nets.network import Network
from pyro_dg.nets.paper import PooledBlock

Shape = tuple[int, ...]

SMALL_IMAGE = 32
"""Up to this side, the object is taken to fill the image, so that position carries meaning."""
_MOST_VECTORS_AT_ONCE = 8192


class _Centre(nn.Module):
    def forward(self, pixels: Tensor) -> Tensor:
        return (pixels - 0.5) * 4


class _Flatten(nn.Module):
    """In channels-last order: a gradient of another layout would slow every layer before it."""

    def forward(self, maps: Tensor) -> Tensor:
        return maps.permute(0, 2, 3, 1).flatten(1)


def dense(features: int, hidden_dim: int) -> list[nn.Module]:
    return [nn.Linear(features, hidden_dim), nn.ReLU(inplace=True)]


def _block(
    inputs: int, outputs: int, *, kernel: int = 3, padding: int = 1, stride: int = 1, pool: bool
) -> nn.Module:
    # Pooling commutes with ReLU; pooled first, there is a quarter as much to rectify.
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False),
        nn.BatchNorm2d(outputs),
        nn.MaxPool2d(2) if pool else nn.Identity(),
        nn.ReLU(inplace=True),
    )


def compact(shape: Shape) -> list[nn.Module]:
    """The default class encoder of images."""
    channels, *sides = shape
    _require_side(shape, 8, "compact")
    if max(sides) <= SMALL_IMAGE:
        return [
            _block(channels, 16, kernel=5, padding=2, pool=True),
            _block(16, 32, pool=True),
            _block(32, 64, pool=False),
            _block(64, 64, stride=2, pool=False),
            _Flatten(),
        ]
    return [
        _block(channels, 16, stride=2, pool=False),
        _block(16, 32, pool=True),
        _block(32, 64, pool=True),
        _block(64, 64, pool=False),
        nn.AdaptiveMaxPool2d(1),
        _Flatten(),
    ]


def table_7(shape: Shape) -> list[nn.Module]:
    """The HDUVA paper's encoder."""
    _require_side(shape, 16, "paper")
    return [PooledBlock(shape[0], 32), PooledBlock(32, 64), _Flatten()]


def trunk(shape: Shape) -> list[nn.Module]:
    """The default style encoder of images."""
    channels, height, width = shape
    patch = 4 if min(height, width) > SMALL_IMAGE else 2
    cells = math.prod(math.ceil(side // patch / 4) for side in (height, width))
    return [
        _Centre(),
        nn.Conv2d(channels, 16, patch, stride=patch),
        nn.ReLU(inplace=True),
        nn.Conv2d(16, 32, 3, stride=2, padding=1),
        nn.ReLU(inplace=True),
        nn.Conv2d(32, 32, 3, stride=2, padding=1),
        nn.ReLU(inplace=True),
        _Flatten(),
        nn.Linear(32 * cells, 128),
        nn.ReLU(inplace=True),
    ]


def encoder(layers: list[nn.Module], shape: Shape, width: int | None = None) -> Network:
    if width is None:
        probe = nn.Sequential(*layers).eval()
        with torch.no_grad():
            width = probe(torch.zeros(1, *shape)).shape[-1]
    network = Network(*layers, input_dims=len(shape), out_features=width)
    if len(shape) == 1:
        network.most_at_once = _MOST_VECTORS_AT_ONCE
    return network.train()


def _require_side(shape: Shape, least: int, backbone: str) -> None:
    if min(shape[1:]) < least:
        raise InputError(
            f"The {backbone} encoder needs images of at least {least} pixels a side, but these "
            f"are {shape[2]}x{shape[1]}. Enlarge them with --set image_size={least}. "
            'If they are [channels, time], read them with kind="signal".'
        )
