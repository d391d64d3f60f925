"""What the networks are given: samples of new domains, each with the prior of its run."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from pyro_dg.nets.new_domain.centres import gaps, lengths_of

_LEAST_SHARE = 1e-4
_EM_ITERATIONS = 20
_MOST_PER_CLASS = 50
"""More inputs count as this many: they would only sharpen the model's misfit."""


@dataclass(frozen=True)
class Samples:
    """d domains of n inputs and k classes, in the prior's e coordinates."""

    e: Tensor
    """[d, n, e]."""
    log_p: Tensor
    """[d, k, n]: the trained classifier's."""
    labels: Tensor
    """[d, k, n]: 1 for the class of a labelled input."""
    weights: Tensor
    """[d, n]: 1, less for an input from before a drift, and 0 for padding."""
    mu: Tensor
    """[d, k, e]."""
    B: Tensor
    C: Tensor
    """[d, e]."""
    views: Tensor
    """[d, 2, e]: 1 for the networks' dimensions, then for a table's own or for the same."""
    trained_shares: Tensor
    expected_shares: Tensor
    """[d, k]: those of training, unless the user knows better."""
    facts: Tensor
    """[d, 4]: the run's validation accuracy and whether it has one; whether its sources' shares
    are alike; whether the expected shares are known."""

    @cached_property
    def lengths(self) -> Tensor:
        return lengths_of(self.e, self.views)

    @cached_property
    def plain(self) -> Tensor:
        return self.log_p.exp()

    @cached_property
    def log_ratios(self) -> Tensor:
        return log_ratios(self.log_p, self.trained_shares)

    @cached_property
    def labelled(self) -> Tensor:
        """[d, n]: the weights of the labelled inputs."""
        return self.labels.sum(1) * self.weights

    @cached_property
    def unlabelled(self) -> Tensor:
        """[d, n]: those of the others, scaled down if they are many."""
        weights = self.weights - self.labelled
        room = _MOST_PER_CLASS * (self.mu.shape[1] + 2)
        return weights * (room / weights.sum(1, keepdim=True).clamp(min=room))

    @cached_property
    def usual_gaps(self) -> Tensor:
        """[d, v, k, k], among the sources' classes."""
        return gaps(self.mu, self.views) + 0.01

    @cached_property
    def nearest_gaps(self) -> Tensor:
        """[d, v, k]."""
        return (self.usual_gaps + 1e9 * torch.eye(self.mu.shape[1])).amin(-1) + 0.1

    @cached_property
    def likeliest_shares(self) -> Tensor:
        """[d, k], by expectation-maximization: those that hold if nothing else has changed."""
        shares, ratios = self.expected_shares, self.log_ratios.exp()
        for _ in range(_EM_ITERATIONS):
            counts = (
                ratios
                @ (self.unlabelled / (shares[:, None] @ ratios)[:, 0].clamp(min=1e-9))[..., None]
            )
            shares = shares * counts[..., 0] + self.expected_shares
            shares = shares / shares.sum(1, keepdim=True)
        return shares

    def clamped(self, responsibilities: Tensor) -> Tensor:
        """With the labels in place of what was inferred."""
        return self.labels + responsibilities * (1 - self.labels.sum(1, keepdim=True))


def log_ratios(log_p: Tensor, trained_shares: Tensor) -> Tensor:
    return log_p.clamp(min=-14) - log_shares(trained_shares)[..., None]


def log_shares(shares: Tensor) -> Tensor:
    return shares.clamp(min=_LEAST_SHARE).log()
