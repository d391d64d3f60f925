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
        return _max_pool(self.norm(self.conv(inputs))).relu()


def _max_pool(maps: Tensor) -> Tensor:
    """Autograd would keep the maps, though the backward pass reads only their shape."""
    if torch.compiler.is_compiling() or not maps.requires_grad:
        return F.max_pool2d(maps, 2)
    device = maps.device
    with saved_tensors_hooks(
        lambda saved: saved.detach().to("meta") if saved.is_floating_point() else saved,
        lambda kept: torch.empty_like(kept, device=device) if kept.is_floating_point() else kept,
    ):
        return F.max_pool2d(maps, 2)


class GatedDecoder(nn.Module):
    """A gated dense layer, two gated convolutions, and a 1x1 head.

    The convolutions hold 1.5 kB of activations for each pixel. So a CPU takes the images in
    chunks, and computes all but the last few again in the backward pass.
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
        if not code.is_cpu or torch.compiler.is_compiling():  # which would unroll the loops
            return self._convolve(images)
        pixels = math.prod(self.shape[:2])
        size = max(1, _CHUNK_PIXELS // pixels)
        chunks = images.split(size)
        excess = max(0, len(images) - _PIXELS_KEPT // pixels) if torch.is_grad_enabled() else 0
        recomputed = math.ceil(excess / size)
        return torch.cat(
            [checkpoint(self._convolve, each, use_reentrant=False) for each in chunks[:recomputed]]
            + [self._convolve(each) for each in chunks[recomputed:]]
        )

    def _convolve(self, images: Tensor) -> Tensor:
        return self.head(self.second(self.first(images)))


class _Gated(nn.Module):
    """Two layers and not one split in half: `glu` is slow on channels-last tensors."""

    def __init__(self, value: nn.Module, gate: nn.Module):
        super().__init__()
        self.value = value
        self.gate = gate

    def forward(self, inputs: Tensor) -> Tensor:
        return self.value(inputs) * self.gate(inputs).sigmoid()
