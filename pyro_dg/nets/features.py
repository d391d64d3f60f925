"""Layers for feature vectors that take their shape from the training data."""

import math

import torch
from torch import Tensor, nn

_NARROWEST_BIN = 1e-3
"""In deviations. A narrower one would magnify rounding errors."""
_IMPORTANCE_RATE = 8.0
"""How much faster than other weights the features' importances learn."""
_MOST_COMPONENTS = 128


class FittedLayer(nn.Module):
    """Has buffers that are fitted once, before training."""

    def fit(self, x: Tensor) -> None:
        """`x` [examples, features] is a sample of the scaled training inputs."""
        raise NotImplementedError


class FeatureEmbedding(FittedLayer):
    """`dim` piecewise-linear functions of each feature, which bend at its quantiles.

    After Gorishniy et al. (2022). A network can then learn a threshold as readily as a tree. Each
    function starts as a line, and the features compete for a fixed sum of importance, so that
    those without use fade.
    """

    starts: Tensor
    slopes: Tensor

    def __init__(self, features: int, bins: int, dim: int):
        super().__init__()
        self.register_buffer("starts", torch.zeros(features, bins, 1))
        self.register_buffer("slopes", torch.zeros(features, bins, 1))
        self.lines = nn.Parameter(0.4 * torch.randn(features, dim, 1) / math.sqrt(dim))
        self.rises = nn.Parameter(torch.zeros(features, dim, bins))
        self.importances = nn.Parameter(torch.zeros(features, 1, 1))

    def fit(self, x: Tensor) -> None:
        values, bins = x.T.sort().values.contiguous(), self.starts.shape[1]
        edges = values[:, ((torch.arange(bins + 1) + 0.5) / (bins + 1) * len(x)).long()]
        starts = edges[:, :-1].contiguous()
        # A bin within a run of equal values reaches to the next value, if there is one.
        after = torch.searchsorted(values, starts, right=True).clamp(max=len(x) - 1)
        widths = torch.maximum(edges[:, 1:], values.gather(1, after)) - starts
        self.starts.copy_(starts[..., None])
        self.slopes.copy_(((widths > 0) / widths.clamp(min=_NARROWEST_BIN))[..., None])

    def forward(self, x: Tensor) -> Tensor:
        features, bins, _ = self.starts.shape
        columns = x.T.contiguous()[:, None]
        filled = (columns - self.starts).mul_(self.slopes).sub_(0.5).clamp_(-0.5, 0.5)
        weights = features * (_IMPORTANCE_RATE * self.importances).softmax(0)
        # Scaled down, the bends learn more slowly than the lines, which keeps a function smooth.
        rises = weights * self.rises * math.sqrt(2 / bins)
        return torch.baddbmm(weights * self.lines * columns, rises, filled).flatten(0, 1).T


class Whitening(FittedLayer):
    """Multiplies by (covariance + ridge) ** -1/2, exactly so along the main components.

    Applied to a linear model's weights, it lets them converge however the features correlate.
    """

    components: Tensor
    scales: Tensor

    def __init__(self, features: int, ridge: float):
        super().__init__()
        count = min(features, _MOST_COMPONENTS)
        self.ridge = ridge
        self.register_buffer("components", torch.zeros(features, count))
        self.register_buffer("scales", torch.ones(count))

    def fit(self, x: Tensor) -> None:
        count = min(len(self.scales), len(x))
        _, lengths, components = torch.svd_lowrank(x.double() / math.sqrt(len(x)), count)
        self.components[:, :count] = components
        self.scales[:count] = (lengths**2 + self.ridge).rsqrt()
        self.scales[count:] = self.ridge**-0.5

    def forward(self, vectors: Tensor) -> Tensor:
        others = self.scales[-1]  # every further direction is scaled as the last component
        along = vectors @ self.components * (self.scales - others)
        return others * vectors + along @ self.components.T
