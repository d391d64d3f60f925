"""The wrapper around every encoder and decoder."""

import torch
from torch import Tensor, nn


class Network(nn.Module):
    """Runs layers on each example of a batch, whatever plates lie to its left."""

    def __init__(self, *layers: nn.Module, input_dims: int, out_features: int):
        super().__init__()
        self.layers = nn.Sequential(*layers)
        self.input_dims = input_dims
        self.out_features = out_features

    def forward(self, inputs: Tensor) -> Tensor:
        plates = inputs.shape[: -self.input_dims]
        flat = inputs.reshape(-1, *inputs.shape[-self.input_dims :])
        if flat.dim() == 4:
            # Only inputs: pyro.module would register a copy of a channels-last weight.
            flat = flat.contiguous(memory_format=torch.channels_last)
        outputs = self.layers(flat)
        return outputs.reshape(*plates, *outputs.shape[1:])
