"""The paper's networks have kernels of their own on a CPU. They must agree with torch's layers."""

import copy

import pytest
import torch
from torch import nn

from pyro_dg.nets import gated, pooled_block
from pyro_dg.nets.gated import GatedDecoder
from pyro_dg.nets.pooled_block import PooledBlock


def plain_decoder(decoder, code):
    images = decoder.dense(code).unflatten(-1, decoder.shape).permute(0, 3, 1, 2)
    return decoder.head(decoder.second(decoder.first(images)))


def plain_block(block, inputs):
    return nn.functional.max_pool2d(block.norm(block.conv(inputs)).relu(), 2)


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
    monkeypatch.setattr(pooled_block, "CHUNK_VALUES", 1200)


@pytest.mark.parametrize("sides", [(8, 12), (9, 7), (18, 14), (1, 2)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-12), (torch.float32, 3e-5)])
def test_the_decoder_in_chunks_is_the_plain_one(sides, dtype, tolerance):
    decoder = GatedDecoder(5, 6, *sides).to(dtype)
    assert_agrees(decoder, plain_decoder, torch.randn(5, 5, dtype=dtype), tolerance)


@pytest.mark.parametrize("shape", [(5, 1, 12, 12), (5, 3, 11, 14), (5, 4, 13, 9), (1, 4, 6, 6)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-12), (torch.float32, 3e-5)])
def test_pooling_first_is_the_plain_block(shape, dtype, tolerance):
    block = PooledBlock(shape[1], 8).to(dtype)
    nn.init.normal_(block.norm.bias)
    block.norm.weight.data = torch.linspace(-1, 1, 8, dtype=dtype)
    assert_agrees(block, plain_block, torch.rand(shape, dtype=dtype), tolerance)
    inputs = torch.rand(shape, dtype=dtype)
    torch.testing.assert_close(block.eval()(inputs), plain_block(block, inputs))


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
    decoder, block = GatedDecoder(5, 6, 16, 16), PooledBlock(3, 32)
    for module, shape, one_map in (
        (decoder, (5,), 64 * 16 * 16),
        (block, (3, 20, 20), 32 * 16 * 16),
    ):
        fewer, more = (bytes_kept(module, torch.rand(count, *shape)) for count in (3, 4))
        assert 0 < more - fewer < 4 * one_map
