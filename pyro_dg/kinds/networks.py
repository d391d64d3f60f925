"""The networks that a model or guide builds without knowing the kind of its inputs."""

import math
from collections.abc import Sequence

import pyro.distributions as dist
from torch import Tensor, nn

from pyro_dg.datasets.examples import Shape
from pyro_dg.errors import InputError
from pyro_dg.kinds import KINDS
from pyro_dg.nets.heads import joined
from pyro_dg.nets.network import Network
from pyro_dg.nets.settings import AutoencoderSettings


class StyleEncoder(nn.Module):
    """Features for each site that is not the class's: from one trunk, or one network each."""

    def __init__(self, shape: Shape, settings: AutoencoderSettings, sites: Sequence[str]):
        super().__init__()
        self.sites = tuple(sites)
        self.is_shared = settings.networks == "compact"
        count = 1 if self.is_shared else len(sites)
        networks = [KINDS[settings.input_kind].style_encoder(shape, settings) for _ in range(count)]
        self.networks = nn.ModuleList(networks)
        self.out_features = networks[0].out_features

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        features = [network(x) for network in self.networks]
        if self.is_shared:
            return dict.fromkeys(self.sites, features[0])
        return dict(zip(self.sites, features, strict=True))


class Likelihood(nn.Module):
    """p(x | codes)."""

    def __init__(self, code_dim: int, shape: Shape, settings: AutoencoderSettings):
        super().__init__()
        self.kind = KINDS[settings.input_kind]
        if self.kind.decoder is None:
            raise InputError(
                f"A likelihood needs a decoder, and {self.kind.plural} have none. Choose a method "
                "without a likelihood, such as erm."
            )
        self.settings = settings
        self.event_dims = len(shape)
        outputs = shape[0] * (2 if settings.log_scale is None else 1)
        layers = self.kind.decoder(code_dim, outputs, shape, settings)
        self.decoder = Network(*layers, input_dims=1, out_features=outputs)

    def forward(self, *codes: Tensor) -> dist.TorchDistribution:
        loc = self.decoder(joined(*codes))
        if self.settings.log_scale is None:
            loc, raw_scale = loc.chunk(2, dim=-self.event_dims)
            scale = self.kind.bounded_scale(raw_scale)
        else:
            scale = loc.new_full((), math.exp(self.settings.log_scale))
        return self.kind.likelihood(loc, scale, self.settings).to_event(self.event_dims)
