"""The paper's networks keep little for the backward pass, and still give plain layers' results."""

import copy
import gc
import weakref

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from pyro_dg.nets.paper import GatedDecoder, PooledBlock


def plain_decoder(decoder, code):
    images = decoder.dense(code).unflatten(-1, decoder.shape).permute(0, 3, 1, 2)
    return decoder.head(decoder.second(decoder.first(images)))


def plain_block(block, images):
    return F.max_pool2d(block.norm(block.conv(images)), 2).relu()


def results(run, module, inputs, in_bf16=False):
    """The outputs, first and second derivatives, and the buffers."""
    module, inputs = copy.deepcopy(module), inputs.clone().requires_grad_()
    with torch.autocast("cpu", torch.bfloat16, enabled=in_bf16):
        outputs = run(module, inputs)
    leaves = [inputs, *module.parameters()]
    first = torch.autograd.grad(outputs.sin().sum(), leaves, create_graph=True)
    second = torch.autograd.grad(first[0].square().sum(), leaves)
    return [outputs, *first, *second, *module.buffers()]


@pytest.fixture
def decoder():
    """Five of its images make two chunks, and 22 are recomputed. Few channels keep that quick."""
    torch.manual_seed(0)
    decoder = GatedDecoder(5, 6, 64, 60)
    for layer in (decoder.first, decoder.second):
        layer.value, layer.gate = (nn.Conv2d(3, 3, 3, padding=1) for _ in range(2))
    decoder.head = nn.Conv2d(3, 2, 1)
    return decoder


@pytest.mark.parametrize("count", [5, 22])
def test_the_decoder_in_chunks_is_the_plain_one(decoder, count):
    given = decoder.double(), torch.randn(count, 5).double()
    torch.testing.assert_close(
        results(GatedDecoder.forward, *given), results(plain_decoder, *given)
    )


def test_the_decoder_recomputes_in_the_precision_of_its_forward_pass(decoder):
    given = decoder, torch.randn(22, 5), True
    ours, plain = results(GatedDecoder.forward, *given), results(plain_decoder, *given)
    for found, expected in zip(ours, plain, strict=True):
        assert found.dtype == expected.dtype
        assert (found - expected).norm() <= 0.05 * expected.norm()


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_the_block_is_the_plain_one(layout):
    given = PooledBlock(3, 4), torch.randn(5, 3, 11, 12).to(memory_format=layout)
    torch.testing.assert_close(
        results(PooledBlock.forward, *given), results(plain_block, *given), rtol=0, atol=0
    )


def bytes_kept(module, layer, inputs):
    """Of the layer's inputs and of its outputs, between the forward and the backward pass."""
    calls = []

    def note(_, given, result):
        calls.append([weakref.ref(tensor.untyped_storage()) for tensor in (given[0], result)])

    with layer.register_forward_hook(note):
        outputs = module(inputs)
    gc.collect()
    assert outputs.requires_grad
    return [sum(s().nbytes() for s in side if s() is not None) for side in zip(*calls, strict=True)]


@pytest.mark.parametrize(("count", "maps_kept"), [(20, 20), (21, 0)])
def test_the_decoder_keeps_no_maps_of_a_large_batch(count, maps_kept):
    decoder = GatedDecoder(5, 6, 64, 64)
    assert bytes_kept(decoder, decoder.head, torch.rand(count, 5))[0] == maps_kept * 4 * 64**3


def test_the_block_keeps_its_maps_only_once():
    block = PooledBlock(3, 4)
    assert bytes_kept(block, block.norm, torch.randn(2, 3, 12, 12)) == [4 * 2 * 4 * 8 * 8, 0]
