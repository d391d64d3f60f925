"""The convolutions of the paper's decoder, in a tenth of the memory that plain layers keep."""

import math
from itertools import zip_longest
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from pyro_dg.nets.cpu_kernels import winograd

CHUNK_PIXELS = 4096
"""So many pixels' activations stay in a processor's cache."""
MOST_PIXELS_KEPT = 81_920
"""The second layer is kept for so many, at 512 bytes each. Backward computes all else again."""


def gated_convolutions(images: Tensor, first: Any, second: Any, head: Any) -> Tensor:
    """`head(second(first(images)))`, for two gated 3x3 convolutions and a 1x1 head."""
    (first_kernel, first_bias), (second_kernel, second_bias) = _as_one(first), _as_one(second)
    weights = _Weights(
        first_kernel.flatten(1).T.contiguous(),
        first_bias,
        winograd.from_kernels(second_kernel),
        second_bias,
        head.weight.flatten(1),
    )
    pixels = _InChunks.apply(images.contiguous(), *weights)
    return winograd.untile(pixels, *images.shape[2:]) + head.bias.view(-1, 1, 1)


def _as_one(gated: Any) -> tuple[Tensor, Tensor]:
    """The weight and bias of one layer that gives the values, and then the gates."""
    value, gate = gated.value, gated.gate
    return torch.cat([value.weight, gate.weight]), torch.cat([value.bias, gate.bias])


class _Weights(NamedTuple):
    first: Tensor
    first_bias: Tensor
    second: Tensor
    second_bias: Tensor
    head: Tensor


class _InChunks(torch.autograd.Function):
    """The three convolutions as matrix products on a few images at a time, for a CPU.

    Autograd would keep more, and the graph that it leaves between the chunks fragments the heap.
    """

    @staticmethod
    def forward(context: Any, images: Tensor, *tensors: Tensor) -> Tensor:
        weights, (count, _, height, width) = _Weights(*tensors), images.shape
        tiles = math.prod(winograd.count_tiles(height, width))
        pixels = images.new_empty(winograd.STRIDE**2, count, tiles, len(weights.head))
        kept: list[Tensor] = []
        for chunk in _chunks(images):
            second = _second_layer(_first_layer(images[chunk], weights)[-1], weights)
            outputs = weights.head @ _results(second).flatten(0, 1).T
            pixels[:, chunk] = outputs.T.view(pixels[:, chunk].shape)
            if any(context.needs_input_grad) and chunk.stop * height * width <= MOST_PIXELS_KEPT:
                kept.append(second)
        context.save_for_backward(images, *weights, *kept)
        return pixels

    @staticmethod
    @once_differentiable
    def backward(context: Any, of_pixels: Tensor) -> tuple[Tensor, ...]:
        images, *saved = context.saved_tensors
        weights, kept = _Weights(*saved[:5]), saved[5:]
        of_images, totals = torch.empty_like(images), _Weights(*map(torch.zeros_like, weights))
        for chunk, second in zip_longest(_chunks(images), kept):
            of_outputs = of_pixels[:, chunk].flatten(0, 2)
            of_images[chunk] = _differentiate(of_outputs, images[chunk], second, weights, totals)
        return of_images, *totals


def _chunks(images: Tensor) -> list[slice]:
    size = max(1, CHUNK_PIXELS // math.prod(images.shape[2:]))
    return [slice(start, start + size) for start in range(0, len(images), size)]


def _first_layer(images: Tensor, weights: _Weights) -> tuple[Tensor, Tensor, Tensor]:
    """The images' patches, the layer, and its results as tiles."""
    patches = F.unfold(images, 3, padding=1).transpose(0, 1).flatten(1)
    first = _gate(torch.addmm(weights.first_bias, patches.T, weights.first))
    first = first.view(len(images), *images.shape[2:], -1)
    return patches, first, winograd.from_maps(_results(first))


def _second_layer(tiles: Tensor, weights: _Weights) -> Tensor:
    products = tiles @ weights.second
    products[winograd.EVERY_PIXEL] += weights.second_bias
    return _gate(winograd.to_pixels(products))


def _differentiate(
    of_outputs: Tensor, images: Tensor, second: Tensor | None, weights: _Weights, totals: _Weights
) -> Tensor:
    """Add one chunk's gradients to `totals`, and return that of its images."""
    patches, first, tiles = _first_layer(images, weights)
    second = _second_layer(tiles, weights) if second is None else second
    count, height, width, _ = first.shape
    totals.head.addmm_(of_outputs.T, _results(second).flatten(0, 1))
    of_second = _gate_backward((of_outputs @ weights.head).view_as(_results(second)), second)
    of_products = winograd.to_pixels_backward(of_second)
    totals.second_bias.add_(of_products[winograd.EVERY_PIXEL].sum(0))
    totals.second.baddbmm_(tiles.mT, of_products)
    of_maps = winograd.from_maps_backward(of_products @ weights.second.mT, height, width)
    of_first = _gate_backward(of_maps, first).flatten(0, 2)
    totals.first_bias.add_(of_first.sum(0))
    totals.first.addmm_(patches, of_first)
    of_patches = (weights.first @ of_first.T).unflatten(1, (count, -1)).transpose(0, 1)
    return F.fold(of_patches, (height, width), 3, padding=1)


def _gate(layer: Tensor) -> Tensor:
    """In place: the first half of the channels become results, and the rest open gates."""
    values, gates = layer.chunk(2, dim=-1)
    values.mul_(gates.sigmoid_())
    return layer


def _gate_backward(of_results: Tensor, layer: Tensor) -> Tensor:
    gradient = torch.empty_like(layer)
    (results, gates), (of_values, of_gates) = layer.chunk(2, dim=-1), gradient.chunk(2, dim=-1)
    torch.mul(of_results, gates, out=of_values)
    torch.mul(of_results.sub_(of_values), results, out=of_gates)
    return gradient


def _results(layer: Tensor) -> Tensor:
    return layer.chunk(2, dim=-1)[0]
