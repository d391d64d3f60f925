"""A 3x3 convolution with a quarter of the multiplications: Winograd's F(4x4, 3x3).

Overlapping 6x6 tiles are moved to a basis in which convolving is multiplying (Lavin and Gray,
2016). All that is left is matrix products, for the gradients too. Maps are [n, height, width,
channels], and the convolution pads them by one pixel.
"""

import math
from functools import cache
from itertools import product

import numpy as np
import torch.nn.functional as F
from torch import Tensor

STRIDE, TILE = 4, 6
EVERY_PIXEL = 7
"""The coordinate that adds to all of a tile's pixels alike, and so takes the bias."""

Matrix = tuple[tuple[float, ...], ...]

_OF_TILE = (
    (4, 0, -5, 0, 1, 0),
    (0, -4, -4, 1, 1, 0),
    (0, 4, -4, -1, 1, 0),
    (0, -2, -1, 2, 1, 0),
    (0, 2, -1, -2, 1, 0),
    (0, 4, 0, -5, 0, 1),
)
_OF_KERNEL = (
    (1 / 4, 0, 0),
    (-1 / 6, -1 / 6, -1 / 6),
    (-1 / 6, 1 / 6, -1 / 6),
    (1 / 24, 1 / 12, 1 / 6),
    (1 / 24, -1 / 12, 1 / 6),
    (0, 0, 1),
)
_TO_PIXELS = (
    (1, 1, 1, 1, 1, 0),
    (0, 1, -1, 2, -2, 0),
    (0, 1, 1, 4, 4, 0),
    (0, 1, -1, 8, -8, 1),
)


def count_tiles(height: int, width: int) -> tuple[int, int]:
    return math.ceil(height / STRIDE), math.ceil(width / STRIDE)


def from_kernels(weight: Tensor) -> Tensor:
    """[outputs, inputs, 3, 3] to [36, inputs, outputs]."""
    return _times(_for_both_sides(_OF_KERNEL), weight.permute(2, 3, 1, 0).flatten(0, 1))


def from_maps(maps: Tensor) -> Tensor:
    """Maps to [36, tiles, channels]."""
    _, height, width, channels = maps.shape
    padded = F.pad(maps, (0, 0, 1, 1 + -width % STRIDE, 1, 1 + -height % STRIDE))
    return _times(_for_both_sides(_OF_TILE), _tiles_of(padded).reshape(TILE**2, -1, channels))


def from_maps_backward(gradient: Tensor, height: int, width: int) -> Tensor:
    (rows, columns), channels = count_tiles(height, width), gradient.shape[-1]
    count = gradient.shape[1] // (rows * columns)
    padded = gradient.new_zeros(count, STRIDE * rows + 2, STRIDE * columns + 2, channels)
    tiles = _tiles_of(padded)
    of_tiles = _times(_for_both_sides(_OF_TILE).T, gradient).view(tiles.shape)
    # Within each of these four parts, no two tiles overlap.
    for part in product((slice(STRIDE), slice(STRIDE, TILE)), repeat=2):
        tiles[part].add_(of_tiles[part])
    return padded[:, 1 : height + 1, 1 : width + 1]


def to_pixels(products: Tensor) -> Tensor:
    """[36, tiles, channels] to [16, tiles, channels]: each tile's 4x4 pixels."""
    return _times(_for_both_sides(_TO_PIXELS), products)


def to_pixels_backward(gradient: Tensor) -> Tensor:
    return _times(_for_both_sides(_TO_PIXELS).T, gradient)


def untile(pixels: Tensor, height: int, width: int) -> Tensor:
    """[16, n, tiles of one image, channels] to [n, channels, height, width]."""
    grid = pixels.unflatten(2, count_tiles(height, width)).unflatten(0, (STRIDE, STRIDE))
    return grid.permute(2, 5, 3, 0, 4, 1).flatten(4).flatten(2, 3)[..., :height, :width]


def _tiles_of(padded: Tensor) -> Tensor:
    """A view in the shape [6, 6, n, rows, columns, channels]."""
    return padded.unfold(1, TILE, STRIDE).unfold(2, TILE, STRIDE).permute(4, 5, 0, 1, 2, 3)


def _times(matrix: np.ndarray, tiles: Tensor) -> Tensor:
    return (tiles.new_tensor(matrix) @ tiles.flatten(1)).unflatten(1, tiles.shape[1:])


@cache
def _for_both_sides(matrix: Matrix) -> np.ndarray:
    return np.kron(matrix, matrix)
