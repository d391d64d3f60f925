"""A block of the HDUVA paper's encoder (Table 7), whose unpooled maps would fill the memory."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn.grad import conv2d_input, conv2d_weight

from pyro_dg.nets.network import is_plain_cpu

CHUNK_VALUES = 2**19
"""So many values of a convolution's result stay in a processor's cache."""


class PooledBlock(nn.Module):
    """A 5x5 convolution without padding, batch normalization, 2x2 max pooling and ReLU."""

    def __init__(self, inputs: int, outputs: int):
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, 5, bias=False)
        self.norm: Any = nn.BatchNorm2d(outputs)

    def forward(self, inputs: Tensor) -> Tensor:
        if self.norm.training and is_plain_cpu(inputs):
            return self._pooled_first(inputs).relu_()
        return F.max_pool2d(self.norm(self.conv(inputs)), 2).relu()

    def _pooled_first(self, inputs: Tensor) -> Tensor:
        """Pooling commutes with a positive gain, so the gain's sign moves into the kernel."""
        norm = self.norm
        sign = torch.where(norm.weight < 0, -1.0, 1.0)
        kernel = self.conv.weight * sign.view(-1, 1, 1, 1)
        pooled, mean, variance = _ConvolveAndPool.apply(inputs, kernel)
        with torch.no_grad():
            count = _count_of_pixels(inputs)
            norm.running_mean.lerp_(mean * sign, norm.momentum)
            norm.running_var.lerp_(variance * count / (count - 1), norm.momentum)
            norm.num_batches_tracked += 1
        gain = norm.weight * sign * (variance + norm.eps).rsqrt()
        return torch.addcmul((norm.bias - mean * gain).view(-1, 1, 1), pooled, gain.view(-1, 1, 1))


class _ConvolveAndPool(torch.autograd.Function):
    """The pooled convolution, with each channel's mean and variance before pooling."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, kernel: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        kernel = kernel.to(memory_format=torch.channels_last)
        height, width = (side - 4 for side in inputs.shape[2:])
        context.size = size = max(1, CHUNK_VALUES // (len(kernel) * height * width))
        pooled = inputs.new_empty(len(inputs), height // 2, width // 2, len(kernel))
        pooled = pooled.permute(0, 3, 1, 2)
        position = torch.int16 if height * width <= 2**15 else torch.int32
        winners = torch.empty_like(pooled, dtype=position)
        means, variances = inputs.new_empty(2, len(inputs), len(kernel))  # of each input's chunk
        # Of an image's few channels, a convolution is cheaper to repeat than to keep.
        is_kept, kept = inputs.shape[1] > 3, []
        for start in range(0, len(inputs), size):
            chunk = slice(start, start + size)
            maps = F.conv2d(inputs[chunk], kernel)
            pooled[chunk], winners[chunk] = F.max_pool2d(maps, 2, return_indices=True)
            means[chunk], variances[chunk] = torch.batch_norm_update_stats(maps, None, None, 0)
            if is_kept:
                kept.append(maps)
        mean = means.mean(0)
        context.save_for_backward(inputs, kernel, winners, mean, *kept)
        return pooled, mean, variances.mean(0) + means.var(0, correction=0)

    @staticmethod
    @once_differentiable
    def backward(
        context: Any, of_pooled: Tensor, of_mean: Tensor, of_variance: Tensor
    ) -> tuple[Tensor | None, Tensor]:
        inputs, kernel, winners, mean, *kept = context.saved_tensors
        count = _count_of_pixels(inputs)
        slope = 2 * of_variance / count
        offset = of_mean / count - slope * mean
        of_inputs = torch.empty_like(inputs) if context.needs_input_grad[0] else None
        of_kernel = torch.zeros_like(kernel)
        for number, start in enumerate(range(0, len(inputs), context.size)):
            chunk = slice(start, start + context.size)
            maps = kept[number] if kept else F.conv2d(inputs[chunk], kernel)
            of_maps = torch.addcmul(offset, _by_pixel(maps), slope)
            of_maps.scatter_add_(1, _by_pixel(winners[chunk].long()), _by_pixel(of_pooled[chunk]))
            of_maps = of_maps.unflatten(1, maps.shape[2:]).permute(0, 3, 1, 2)
            of_kernel += conv2d_weight(inputs[chunk], kernel.shape, of_maps)
            if of_inputs is not None:
                of_inputs[chunk] = conv2d_input(inputs[chunk].shape, kernel, of_maps)
        return of_inputs, of_kernel


def _count_of_pixels(inputs: Tensor) -> int:
    return len(inputs) * (inputs.shape[2] - 4) * (inputs.shape[3] - 4)


def _by_pixel(maps: Tensor) -> Tensor:
    """[n, channels, height, width] to [n, pixels, channels]."""
    return maps.flatten(2).mT
