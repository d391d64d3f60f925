"""Decoders from latent codes to a distribution over inputs."""

import math

import pyro.distributions as dist
from torch import Tensor, nn

from pyro_dg.nets.distributions import DiscretizedLogistic
from pyro_dg.nets.paper import GatedDecoder
from pyro_dg.nets.heads import joined
from pyro_dg.nets.network import Network
from pyro_dg.nets.settings import AutoencoderSettings

Shape = tuple[int, ...]

LEAST_PIXEL_LOG_SCALE = -4.5
LEAST_FEATURE_SCALE = 0.1


class Likelihood(nn.Module):
    """p(x | codes), for images or for standardized feature vectors."""

    def __init__(self, code_dim: int, shape: Shape, settings: AutoencoderSettings):
        super().__init__()
        self.event_dims = len(shape)
        self.log_scale = settings.log_scale
        self.is_binned = len(shape) == 3 and settings.pixel_likelihood == "logistic"
        outputs = shape[0] * (2 if self.log_scale is None else 1)
        if len(shape) == 1:
            layers = _dense(code_dim, settings.hidden_dim, outputs)
        elif settings.networks == "paper":
            layers = [GatedDecoder(code_dim, outputs, *shape[1:])]
        else:
            layers = [_Compact(code_dim, outputs, *shape[1:])]
        self.decoder = Network(*layers, input_dims=1, out_features=outputs)

    def forward(self, *codes: Tensor) -> dist.TorchDistribution:
        loc = self.decoder(joined(*codes))
        if self.log_scale is None:
            loc, raw_scale = loc.chunk(2, dim=-self.event_dims)
            scale = self._bounded(raw_scale)
        else:
            scale = loc.new_full((), math.exp(self.log_scale))
        if self.event_dims == 3:
            loc = loc.sigmoid()
        family = DiscretizedLogistic if self.is_binned else dist.Normal
        return family(loc, scale).to_event(self.event_dims)

    def _bounded(self, raw_scale: Tensor) -> Tensor:
        """Without a floor, the likelihood would spend itself on the inputs that never vary."""
        if self.event_dims == 3:
            return (LEAST_PIXEL_LOG_SCALE * raw_scale.sigmoid()).exp()
        return LEAST_FEATURE_SCALE + nn.functional.softplus(raw_scale)


class _AsImage(nn.Module):
    def __init__(self, channels: int, height: int, width: int):
        super().__init__()
        self.shape = (height, width, channels)

    def forward(self, flat: Tensor) -> Tensor:
        return flat.unflatten(-1, self.shape).permute(0, 3, 1, 2)  # channels-last, without a copy


class _Compact(nn.Module):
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
            *_dense(code_dim, 128, 32 * rows * columns),
            nn.ReLU(inplace=True),
            _AsImage(32, rows, columns),
            nn.Conv2d(32, 32, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(32, self.MASKS * patch**2, 1),
            nn.PixelShuffle(patch),
        )
        self.palette = nn.Sequential(*_dense(code_dim, 128, outputs * (self.MASKS + 1)))

    def forward(self, code: Tensor) -> Tensor:
        masks = self.masks(code)[..., : self.height, : self.width].flatten(2).sigmoid()
        palette = self.palette(code).unflatten(1, (-1, self.MASKS + 1))
        painted = palette[..., :1] + palette[..., 1:] @ masks
        return painted.unflatten(2, (self.height, self.width))


def _dense(code_dim: int, hidden_dim: int, outputs: int) -> list[nn.Module]:
    return [nn.Linear(code_dim, hidden_dim), nn.ReLU(), nn.Linear(hidden_dim, outputs)]
