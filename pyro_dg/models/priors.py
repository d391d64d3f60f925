"""Priors over latent codes."""

import pyro.distributions as dist
import torch
from torch import Tensor, nn


class StandardNormal(nn.Module):
    zeros: Tensor

    def __init__(self, dim: int):
        super().__init__()
        self.register_buffer("zeros", torch.zeros(dim), persistent=False)

    def forward(self) -> dist.Independent:
        return dist.Normal(self.zeros, self.zeros + 1).to_event(1)
