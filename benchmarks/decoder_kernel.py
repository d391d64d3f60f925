"""The CPU kernel of the paper's decoder against plain layers, whole and in chunks.

python benchmarks/decoder_kernel.py [--side 64]... [--rounds 5]

A step is one forward and one backward pass on a batch of 100. The contenders take turns in one
process. "Kept" is what the forward pass keeps for the backward pass.
"""

import statistics
import time

import click
import torch
from torch.utils.checkpoint import checkpoint

from pyro_dg.nets.paper import GatedDecoder
from pyro_dg.training.fit.allocator import keeping_freed_memory

BATCH = 100
CHUNK_PIXELS = 8192


def in_chunks(layers, images):
    size = max(1, CHUNK_PIXELS // images[0, 0].numel())
    return torch.cat([layers(chunk) for chunk in images.split(size)])


def decoder_contenders(side):
    decoder, code = GatedDecoder(195, 6, side, side), torch.randn(BATCH, 195)

    def start():
        return decoder.dense(code).unflatten(-1, decoder.shape).permute(0, 3, 1, 2)

    def plain(images):
        return decoder.head(decoder.second(decoder.first(images)))

    def recomputed(images):
        return checkpoint(plain, images, use_reentrant=False)

    return {
        "kernel": lambda: decoder(code),
        "plain": lambda: plain(start()),
        "plain in chunks": lambda: in_chunks(plain, start()),
        "plain in chunks, recomputed": lambda: in_chunks(recomputed, start()),
    }


def seconds(forward):
    start = time.perf_counter()
    forward().square().mean().backward()
    return time.perf_counter() - start


def megabytes_kept(forward):
    kept = {}

    def note(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        forward()
    return sum(kept.values()) / 1e6


@click.command(help=__doc__)
@click.option("--side", "sides", type=int, multiple=True, default=(64, 28))
@click.option("--rounds", type=click.IntRange(1), default=5)
def main(sides, rounds):
    print("| Size | Contender | ms | Time, of the kernel's (range) | Kept MB |")
    print("|---|---|--:|--:|--:|")
    for side in sides:
        contenders = decoder_contenders(side)
        with keeping_freed_memory():
            _, *turns = (
                {name: seconds(forward) for name, forward in contenders.items()}
                for _ in range(1 + rounds)
            )
        for name, forward in contenders.items():
            ratios = [turn[name] / turn["kernel"] for turn in turns]
            ratio = f"{statistics.median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})"
            taken = 1000 * statistics.median(turn[name] for turn in turns)
            cells = (
                f"{side}x{side}",
                name,
                f"{taken:.0f}",
                ratio,
                f"{megabytes_kept(forward):.0f}",
            )
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
