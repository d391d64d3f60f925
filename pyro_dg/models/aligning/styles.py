"""An example's style, and clusters of styles."""

import torch
from torch import Tensor, nn

from pyro_dg.datasets.examples import UNKNOWN

_ROUNDS = 10


class Style(nn.Module):
    """Each channel's mean and SD after a copy of an encoder's first convolution.

    The copy stands still until `refresh`, so that an example keeps its cluster for an epoch.
    A vector has no positions to pool over, and is its own style.
    """

    def __init__(self, encoder: nn.Module, shape: tuple[int, ...]):
        super().__init__()
        convolution, channels = {2: nn.Conv1d, 3: nn.Conv2d}.get(len(shape), ()), shape[0]
        # In a list, which a module does not own. A backbone for RGB takes grey images too.
        self.first = [
            layer
            for layer in encoder.modules()
            if isinstance(layer, convolution) and channels in (1, layer.in_channels)
        ][:1]
        for layer in self.first:
            for name, weight in layer.named_parameters():
                self.register_buffer(name, weight.detach().clone())
        self.width = self(torch.zeros(1, 1, *shape)).shape[-1]

    def refresh(self) -> None:
        for layer in self.first:
            self.load_state_dict(dict(layer.named_parameters()))

    def forward(self, x: Tensor) -> Tensor:
        """[domain, batch, ...] to [domain, batch, width]."""
        if x.dim() == 3:
            return x
        maps = x.flatten(0, 1)
        for layer in self.first:
            maps = maps.expand(-1, layer.in_channels, *maps.shape[2:])
            maps = torch.func.functional_call(layer, dict(self.named_buffers()), maps).relu_()
        mean = maps.flatten(2).mean(-1)
        variance = maps.flatten(2).square().mean(-1) - mean.square()
        return torch.cat([mean, variance.relu().sqrt()], dim=-1).unflatten(0, x.shape[:2])


class StyleClusters(nn.Module):
    """k-means on styles less their class's mean, or else the clusters could be the classes."""

    class_means: Tensor
    centres: Tensor
    balancing_weights: Tensor
    """For each cluster, what makes all equally common, with a mean of 1."""

    def __init__(self, classes: int, width: int, clusters: int):
        super().__init__()
        self.register_buffer("class_means", torch.zeros(classes, width))
        self.register_buffer("centres", torch.zeros(clusters, width))
        self.register_buffer("balancing_weights", torch.ones(clusters))

    def forward(self, styles: Tensor, y: Tensor) -> Tensor:
        """Each example's cluster, which is unknown where its class is."""
        return _nearest(self.centres, styles - self.class_means[y]).where(y != UNKNOWN, UNKNOWN)

    def fit(self, styles: Tensor, y: Tensor, draws: Tensor) -> None:
        """It goes on from the last centres, so that a cluster keeps its number.

        `draws` is in proportion to how often training draws each example.
        Neither a GPU nor scikit-learn's KMeans adds up in the same order in every run.
        """
        points, y, draws = (values[y != UNKNOWN].cpu() for values in (styles, y, draws))
        class_means = _means(points, y, self.class_means.cpu())
        points -= class_means[y]
        centres = self.centres.cpu() if self.centres.any() else _spread(points, len(self.centres))
        owners = _nearest(centres, points)
        for _ in range(_ROUNDS):
            centres = _means(points, owners, centres)
            before, owners = owners, _nearest(centres, points)
            if owners.equal(before):
                break
        sizes = owners.bincount(draws, minlength=len(centres))
        self.class_means.copy_(class_means)
        self.centres.copy_(centres)
        self.balancing_weights.copy_(
            torch.where(sizes > 0, sizes.sum() / (sizes > 0).sum() / sizes, 1.0)
        )


def _nearest(centres: Tensor, points: Tensor) -> Tensor:
    return (centres.square().sum(-1) - 2 * points @ centres.T).argmin(-1)


def _spread(points: Tensor, count: int) -> Tensor:
    """The means of equal slices along the points' main axis. None is a lone outlier."""
    _, _, axes = torch.pca_lowrank(points, q=1)
    ranks = (points @ axes[:, 0]).argsort().argsort()
    return _means(points, ranks * count // len(points), points.new_zeros(count, points.shape[1]))


def _means(points: Tensor, owners: Tensor, otherwise: Tensor) -> Tensor:
    """Of each owner's points, or its row of `otherwise` if it has none."""
    sizes = owners.bincount(minlength=len(otherwise))[:, None]
    sums = torch.zeros_like(otherwise).index_add_(0, owners, points)
    return torch.where(sizes > 0, sums / sizes, otherwise)
