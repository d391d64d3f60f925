"""The paper's decoder has a kernel of its own on a CPU. It must agree with torch's layers."""

import copy

import pytest
import torch
from torch import nn

from pyro_dg.nets.cpu_kernels import gated
from pyro_dg.nets.paper import GatedDecoder


def plain_decoder(decoder, code):
    images = decoder.dense(code).unflatten(-1, decoder.shape).permute(0, 3, 1, 2)
    return decoder.head(decoder.second(decoder.first(images)))


def results(run, module, inputs):
    """The outputs, every gradient (from a second pass over the same graph), and the buffers."""
    outputs = run(module, inputs)
    direction = torch.randn(outputs.shape, generator=torch.Generator().manual_seed(0)).to(outputs)
    leaves = [inputs, *module.parameters()]
    for _ in range(2):
        gradients = torch.autograd.grad(outputs, leaves, direction, retain_graph=True)
    return [outputs, *gradients, *module.buffers()]


def assert_agrees(module, plain, inputs, tolerance):
    """With `plain` in float64, relative to each tensor's largest entry."""
    exact = results(plain, copy.deepcopy(module).double(), inputs.double().requires_grad_())
    ours = results(nn.Module.__call__, module, inputs.requires_grad_())
    for found, expected in zip(ours, exact, strict=True):
        assert found.shape == expected.shape
        assert (found - expected).abs().max() <= tolerance * expected.abs().max()


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(gated, "CHUNK_PIXELS", 200)
    monkeypatch.setattr(gated, "MOST_PIXELS_KEPT", 300)


@pytest.mark.parametrize("sides", [(8, 12), (9, 7), (18, 14), (1, 2)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-12), (torch.float32, 3e-5)])
def test_the_decoder_in_chunks_is_the_plain_one(sides, dtype, tolerance):
    decoder = GatedDecoder(5, 6, *sides).to(dtype)
    assert_agrees(decoder, plain_decoder, torch.randn(5, 5, dtype=dtype), tolerance)


def bytes_kept(module, inputs):
    storages = {}

    def note(tensor):
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        outputs = module(inputs)
    assert outputs.requires_grad
    return sum(storages.values())


def test_a_further_image_keeps_less_than_one_unpooled_map():
    decoder = GatedDecoder(5, 6, 16, 16)
    fewer, more = (bytes_kept(decoder, torch.rand(count, 5)) for count in (3, 4))
    assert 0 < more - fewer < 4 * 64 * 16 * 16
