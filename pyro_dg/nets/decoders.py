"""Layers from latent codes to the parameters of a likelihood."""

import math

from torch import Tensor, nn


class _AsImage(nn.Module):
    def __init__(self, channels: int, height: int, width: int):
        super().__init__()
        self.shape = (height, width, channels)

    def forward(self, flat: Tensor) -> Tensor:
        return flat.unflatten(-1, self.shape).permute(0, 3, 1, 2)  # channels-last, without a copy


class MaskPainter(nn.Module):
    """Draws a few masks on a coarse grid, and then paints them in colours of its own choosing.

    With shape and colour apart, a shape that is learnt in one domain's colours serves in all.
    """

    MASKS = 3

    def __init__(self, code_dim: int, outputs: int, height: int, width: int):
        super().__init__()
        self.height, self.width = height, width
        patch = max(4, math.ceil(max(height, width) / 8))
        rows, columns = math.ceil(height / patch), math.ceil(width / patch)
        self.masks = nn.Sequential(
            *dense(code_dim, 128, 32 * rows * columns),
            nn.ReLU(inplace=True),
            _AsImage(32, rows, columns),
            nn.Conv2d(32, 32, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(32, self.MASKS * patch**2, 1),
            nn.PixelShuffle(patch),
        )
        self.palette = nn.Sequential(*dense(code_dim, 128, outputs * (self.MASKS + 1)))

    def forward(self, code: Tensor) -> Tensor:
        masks = self.masks(code)[..., : self.height, : self.width].flatten(2).sigmoid()
        palette = self.palette(code).unflatten(1, (-1, self.MASKS + 1))
        painted = palette[..., :1] + palette[..., 1:] @ masks
        return painted.unflatten(2, (self.height, self.width))


def dense(code_dim: int, hidden_dim: int, outputs: int) -> list[nn.Module]:
    return [nn.Linear(code_dim, hidden_dim), nn.ReLU(), nn.Linear(hidden_dim, outputs)]
