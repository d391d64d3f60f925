"""The layers of the HDUVA paper's encoder (Table 7) and decoder (Table 6)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.graph import saved_tensors_hooks
from torch.utils.checkpoint import checkpoint

_CHUNK_PIXELS = 16_384
"""So many pixels' activations stay in a processor's cache."""
_PIXELS_KEPT = 81_920
"""About 125 MB. A batch that fits is spared `checkpoint`, whose first call imports the compiler."""


class PooledBlock(nn.Module):
    """A 5x5 convolution without padding, batch normalization, 2x2 max pooling and ReLU."""

    def __init__(self, inputs: int, outputs: int):
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, 5, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, inputs: Tensor) -> Tensor:
        convolved = self.conv(inputs)
        return _max_pool(self.norm(convolved), convolved.detach()).relu_()


def _max_pool(maps: Tensor, stand_in: Tensor) -> Tensor:
    """The backward pass reads only the maps' shape, so it gets a tensor that is kept anyway."""
    if torch.compiler.is_compiling() or not maps.requires_grad:
        return F.max_pool2d(maps, 2)
    with saved_tensors_hooks(lambda t: stand_in if t.is_floating_point() else t, lambda t: t):
        return F.max_pool2d(maps, 2)


class GatedDecoder(nn.Module):
    """A gated dense layer, two gated convolutions, and a 1x1 head.

    The convolutions hold 1.5 kB of activations for each pixel. So a CPU takes the images in
    chunks, and those of a large batch again in the backward pass.
    """

    def __init__(self, code_dim: int, outputs: int, height: int, width: int):
        super().__init__()
        self.shape = (height, width, 3)
        self.dense = _Gated(*(nn.Linear(code_dim, 3 * height * width) for _ in range(2)))
        self.first = _Gated(*(nn.Conv2d(3, 64, 3, padding=1) for _ in range(2)))
        self.second = _Gated(*(nn.Conv2d(64, 64, 3, padding=1) for _ in range(2)))
        self.head = nn.Conv2d(64, outputs, 1)

    def forward(self, code: Tensor) -> Tensor:
        images = self.dense(code).unflatten(-1, self.shape).permute(0, 3, 1, 2)  # channels-last
        if not code.is_cpu or torch.compiler.is_compiling():  # which would unroll the loop
            return self.head(self.second(self.first(images)))
        pixels = math.prod(self.shape[:2])
        # Channels-first: a CPU takes much longer for the weights' gradient in channels-last.
        chunks = images.contiguous().split(max(1, _CHUNK_PIXELS // pixels))
        if torch.is_grad_enabled() and len(images) * pixels > _PIXELS_KEPT:
            return torch.cat([checkpoint(self._convolve, c, use_reentrant=False) for c in chunks])
        return torch.cat([self._convolve(chunk) for chunk in chunks])

    def _convolve(self, maps: Tensor) -> Tensor:
        """Values and gates in one convolution, which is faster on channels-first maps."""
        for layer in (self.first, self.second):
            pairs = zip(layer.value.parameters(), layer.gate.parameters(), strict=True)
            weight, bias = map(torch.cat, pairs)
            maps = F.glu(F.conv2d(maps, weight, bias, padding=1), dim=1)
        return self.head(maps)


class _Gated(nn.Module):
    """Two layers and not one split in half: `glu` is slow on channels-last tensors."""

    def __init__(self, value: nn.Linear | nn.Conv2d, gate: nn.Linear | nn.Conv2d):
        super().__init__()
        self.value = value
        self.gate = gate

    def forward(self, inputs: Tensor) -> Tensor:
        return self.value(inputs) * self.gate(inputs).sigmoid()
