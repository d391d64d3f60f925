"""Small layers that turn features into a distribution.

None has BatchNorm, which would tie an example's prior or topic to the rest of its batch.
"""

import pyro.distributions as dist
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pyro_dg.nets.distributions import Dirichlet, SmoothedCategorical

LEAST_SCALE = 1e-3
# Below this range Dirichlet draws collapse onto a corner; above it their KL loses precision.
CONCENTRATION_RANGE = (0.1, 1e4)


def joined(*parts: Tensor) -> Tensor:
    """Concatenate vectors, broadcasting over the plates."""
    if len(parts) == 1:
        return parts[0]
    # torch.broadcast_shapes would import sympy, which takes most of a second.
    plates = torch.broadcast_tensors(*(part[..., 0] for part in parts))[0].shape
    return torch.cat([part.expand(*plates, -1) for part in parts], dim=-1)


class NormalHead(nn.Module):
    """A diagonal Normal, given one or more vectors with `in_features` entries in all."""

    def __init__(self, in_features: int, dim: int):
        super().__init__()
        self.sizes = (in_features, dim)
        self.linear = nn.Linear(in_features, 2 * dim)

    def forward(self, *inputs: Tensor) -> dist.Independent:
        loc, raw_scale = self.linear(joined(*inputs)).chunk(2, dim=-1)
        return dist.Normal(loc, F.softplus(raw_scale) + LEAST_SCALE).to_event(1)


class DirichletHead(nn.Module):
    def __init__(self, in_features: int, topics: int):
        super().__init__()
        self.sizes = (in_features, topics)
        self.linear = nn.Linear(in_features, topics)

    def forward(self, features: Tensor) -> dist.Dirichlet:
        least, most = CONCENTRATION_RANGE
        return Dirichlet((F.softplus(self.linear(features)) + least).clamp(max=most))


class Classifier(nn.Module):
    """ReLU, then a linear layer."""

    def __init__(self, in_features: int, classes: int, smoothing: float = 0.0):
        super().__init__()
        self.linear = nn.Linear(in_features, classes)
        self.smoothing = smoothing

    def forward(self, *inputs: Tensor) -> SmoothedCategorical:
        return SmoothedCategorical(self.linear(joined(*inputs).relu()), self.smoothing)


class DomainBranches(nn.Module):
    """A hidden layer with weights of its own for each domain. Domain -1 gets their mean.

    Of more domains than `most`, each has a learnt blend of that many layers.
    """

    def __init__(self, domains: int, in_features: int, out_features: int, most: int | None = None):
        super().__init__()
        self.shape = (in_features + 1, out_features)
        layers = min(domains, most or domains)
        # All branches start as the same layer, so that their mean is a working one.
        start = nn.Linear(*self.shape, bias=False).weight.detach().flatten()
        self.weights = nn.Parameter(start.repeat(layers, 1))
        # Each domain leans on a few layers from the start, or all would get the same gradient.
        self.blends = nn.Parameter(3 * torch.randn(domains, layers)) if layers < domains else None

    def forward(self, inputs: Tensor, d: Tensor) -> Tensor:
        if self.blends is None:
            weights = _rows_or_mean(self.weights, d)
        else:
            weights = _rows_or_mean(self.blends.softmax(-1), d) @ self.weights
        with_bias = F.pad(inputs, (0, 1), value=1.0)
        return (with_bias.unsqueeze(-2) @ weights.unflatten(-1, self.shape)).squeeze(-2).relu()


def _rows_or_mean(table: Tensor, d: Tensor) -> Tensor:
    return F.embedding(d + 1, torch.cat([table.mean(0, keepdim=True), table]))
