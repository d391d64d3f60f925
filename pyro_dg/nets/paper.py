"""The layers of the HDUVA paper's encoder (Table 7) and decoder (Table 6)."""

import torch.nn.functional as F
from torch import Tensor, nn

from pyro_dg.nets import cpu_kernels


class PooledBlock(nn.Module):
    """A 5x5 convolution without padding, batch normalization, 2x2 max pooling and ReLU."""

    def __init__(self, inputs: int, outputs: int):
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, 5, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, inputs: Tensor) -> Tensor:
        return F.max_pool2d(self.norm(self.conv(inputs)), 2).relu()


class GatedDecoder(nn.Module):
    """A gated dense layer, two gated convolutions, and a 1x1 head."""

    def __init__(self, code_dim: int, outputs: int, height: int, width: int):
        super().__init__()
        self.shape = (height, width, 3)
        self.dense = _Gated(*(nn.Linear(code_dim, 3 * height * width) for _ in range(2)))
        self.first = _Gated(*(nn.Conv2d(3, 64, 3, padding=1) for _ in range(2)))
        self.second = _Gated(*(nn.Conv2d(64, 64, 3, padding=1) for _ in range(2)))
        self.head = nn.Conv2d(64, outputs, 1)
        self.uses_kernel = True

    def forward(self, code: Tensor) -> Tensor:
        images = self.dense(code).unflatten(-1, self.shape).permute(0, 3, 1, 2)  # channels-last
        if self.uses_kernel and cpu_kernels.suits(code):
            return cpu_kernels.gated_convolutions(images, self.first, self.second, self.head)
        return self.head(self.second(self.first(images)))


def use_plain_layers(networks: nn.Module) -> None:
    """Switch the CPU kernels off, since they have no second derivative."""
    for module in networks.modules():
        if isinstance(module, GatedDecoder):
            module.uses_kernel = False


class _Gated(nn.Module):
    """Two layers and not one split in half: `glu` is slow on channels-last tensors."""

    def __init__(self, value: nn.Module, gate: nn.Module):
        super().__init__()
        self.value = value
        self.gate = gate

    def forward(self, inputs: Tensor) -> Tensor:
        return self.value(inputs) * self.gate(inputs).sigmoid()
