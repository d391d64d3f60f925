"""Distances between sets of codes."""

import torch
from torch import Tensor

BANDWIDTHS = (0.25, 1.0, 4.0)


def squared_distances(codes: Tensor) -> Tensor:
    """[n, dim] to [n, n]."""
    norms = codes.square().sum(-1)
    return (norms[:, None] + norms - 2 * codes @ codes.T).clamp(min=0)


def mean_pairwise_mmd(codes: Tensor) -> Tensor:
    """The squared MMD between two rows of [domain, batch, dim], averaged over all pairs of rows.

    The kernel is a mean of Gaussians, so the result lies in [0, 2] and cannot be rewarded
    without limit. With a single row it is 0.
    """
    if codes.dim() > 3:  # Pyro's vectorized draws
        return torch.stack([mean_pairwise_mmd(own) for own in codes]).view(-1, 1, 1)
    rows, columns, dim = codes.shape
    if rows == 1:
        return codes.new_zeros(())
    distances = squared_distances(codes.flatten(0, 1)) / dim
    kernel = torch.stack([(-distances / width).exp() for width in BANDWIDTHS]).mean(0)
    between = kernel.view(rows, columns, rows, columns).mean((1, 3))
    within = between.diagonal()
    return (within[:, None] + within - 2 * between).sum() / (rows * (rows - 1))
