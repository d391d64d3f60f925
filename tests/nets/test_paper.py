"""The paper's networks keep little for the backward pass, and still give plain layers' results."""

import copy
import gc
import weakref

import pytest
import torch
import torch.nn.functional as F

from pyro_dg.nets import paper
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
def small_chunks(monkeypatch):
    """Of 7 images of 6x5, two chunks are recomputed, one is kept, and one is not full."""
    torch.manual_seed(0)
    monkeypatch.setattr(paper, "_CHUNK_PIXELS", 60)
    monkeypatch.setattr(paper, "_PIXELS_KEPT", 90)


def test_the_decoder_in_chunks_is_the_plain_one(small_chunks):
    given = GatedDecoder(5, 6, 6, 5).double(), torch.randn(7, 5).double()
    torch.testing.assert_close(
        results(GatedDecoder.forward, *given), results(plain_decoder, *given)
    )


def test_the_decoder_recomputes_in_the_precision_of_its_forward_pass(small_chunks):
    given = GatedDecoder(5, 6, 6, 5), torch.randn(7, 5), True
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
    """Of the layer's outputs, between the forward and the backward pass."""
    storages = []
    layer.register_forward_hook(
        lambda *call: storages.append(weakref.ref(call[2].untyped_storage()))
    )
    outputs = module(inputs)
    gc.collect()
    assert outputs.requires_grad
    return sum(storage().nbytes() for storage in storages if storage() is not None)


def test_a_larger_batch_makes_the_decoder_keep_no_more():
    decoder = GatedDecoder(5, 6, 64, 64)
    fewer, more = (bytes_kept(decoder, decoder.second, torch.rand(n, 5)) for n in (20, 28))
    assert fewer == more == 20 * 64 * 64 * 64 * 4


def test_the_block_does_not_keep_the_maps_that_it_pools():
    block, images = PooledBlock(3, 4), torch.randn(2, 3, 12, 12)
    assert bytes_kept(block, block.conv, images) > 0
    assert bytes_kept(block, block.norm, images) == 0
