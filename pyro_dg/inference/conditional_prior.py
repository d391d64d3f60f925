"""The prior of a class or a domain, and that of a latent given one."""

from collections.abc import Sequence

import pyro.distributions as dist
import torch
from torch import Tensor, nn

from pyro_dg.inference.missing import SummedOut
from pyro_dg.nets.heads import NormalHead


def log_frequencies(counts: Sequence[float] | Sequence[Sequence[float]]) -> Tensor:
    """Counts as log-probabilities. One is added to each, so that none is log 0."""
    return (torch.tensor(counts) + 1.0).log().log_softmax(-1)


class Shares(nn.Module):
    """p(k) for a class or domain k: its share of the training examples."""

    logits: Tensor

    def __init__(self, counts: Sequence[float]):
        super().__init__()
        self.register_buffer("logits", log_frequencies(counts), persistent=False)

    def forward(self) -> dist.Categorical:
        return dist.Categorical(logits=self.logits)


class ConditionalPrior(nn.Module):
    """p(z | k) for a class or domain k, which is summed out where it is unknown."""

    log_prior: Tensor

    def __init__(self, counts: Sequence[float], dim: int):
        super().__init__()
        self.given = nn.Sequential(nn.Embedding(len(counts), dim), nn.ReLU(), NormalHead(dim, dim))
        self.register_buffer("log_prior", log_frequencies(counts), persistent=False)

    def forward(self, k: Tensor, all_known: bool) -> dist.TorchDistribution:
        if all_known:
            return self.given(k)
        every_k = torch.arange(len(self.log_prior), device=k.device)
        return SummedOut(self.given(every_k), self.log_prior, k)
