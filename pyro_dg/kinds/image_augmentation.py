"""Augmentation of whole batches of images [n, channels, height, width] in [0, 1].

Every image gets its own random draw, made on the batch's device.
"""

import math
from collections.abc import Callable, Collection

import torch
import torch.nn.functional as F
from torch import Tensor


def flips(images: Tensor) -> Tensor:
    """One of the eight flips and quarter turns (four, if the images are not square)."""
    images = _sometimes(images.flip(-1), images, 0.5)
    images = _sometimes(images.flip(-2), images, 0.5)
    if images.shape[-1] == images.shape[-2]:
        images = _sometimes(images.transpose(-1, -2), images, 0.5)
    return images


def crops(images: Tensor) -> Tensor:
    """A window of 85% to 115% of each side, moved by up to 8% of it."""
    zoom = torch.diag_embed(_uniform(images, 0.85, 1.15, 2).flatten(1))
    shift = _uniform(images, -0.16, 0.16, 2).squeeze(-1)  # the grid spans [-1, 1]
    grid = F.affine_grid(torch.cat([zoom, shift], -1), list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, padding_mode="border", align_corners=False)


def stain(images: Tensor) -> Tensor:
    """Jitter of contrast, brightness and each channel's gain. A black background stays black."""
    inside = (images.amax(1, keepdim=True) > 0.02).to(images.dtype)
    area = inside.sum((2, 3), keepdim=True).clamp(min=1)
    mean = (images * inside).sum((2, 3), keepdim=True) / area
    contrast = _uniform(images, 0.6, 1.4)
    gain = _uniform(images, 0.8, 1.2) * _uniform(images, 0.85, 1.15, images.shape[1])
    return (torch.lerp(mean, images, contrast) * gain).clamp(0, 1) * inside


def colour(images: Tensor) -> Tensor:
    """A random mix of the channels, at a random contrast, on a random base colour."""
    count, channels = images.shape[:2]
    mixing = torch.randn(count, channels, channels, device=images.device)
    centred = images - images.mean((2, 3), keepdim=True)
    mixed = torch.einsum("nij,njhw->nihw", mixing, centred)
    peak = mixed.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-3)
    contrast = _uniform(images, math.log(0.1), 0).exp()
    base = _uniform(images, 0.1, 0.9, channels)
    return _sometimes((base + mixed * (contrast / peak)).clamp(0, 1), images, 0.9)


_IN_ORDER: tuple[Callable[[Tensor], Tensor], ...] = (flips, crops, stain, colour)
NAMES = tuple(change.__name__ for change in _IN_ORDER)


def augment(images: Tensor, names: Collection[str]) -> Tensor:
    for change in _IN_ORDER:
        if change.__name__ in names:
            images = change(images)
    return images


def _uniform(images: Tensor, low: float, high: float, channels: int = 1) -> Tensor:
    return images.new_empty(len(images), channels, 1, 1).uniform_(low, high)


def _sometimes(changed: Tensor, images: Tensor, probability: float) -> Tensor:
    # On a CPU, torch.where and a transposed layout would each be several times as slow.
    is_changed = _uniform(images, 0, 1) < probability
    return images.lerp(changed.contiguous(), is_changed.to(images.dtype))
