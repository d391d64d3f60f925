"""Digests that tell whether two sets of examples, or two inputs, are the same."""

import hashlib
import math
from collections.abc import Iterator

import numpy as np

from pyro_dg.datasets.examples import Examples

_CHUNK_VALUES = 2**22


def fingerprint(examples: Examples) -> str:
    """A digest of the inputs, labels, domains, groups and splits, in order. Paths do not count."""
    digest = hashlib.sha256(repr((examples.shape, examples.classes, examples.domains)).encode())
    for codes in (examples.y, examples.d):
        digest.update(codes.astype("<i8").tobytes())
    digest.update(ascii((examples.groups.tolist(), examples.splits.tolist())).encode())
    for chunk in _chunks(examples):
        digest.update(chunk.data)
    return digest.hexdigest()[:32]


def input_digests(examples: Examples) -> list[bytes]:
    """One digest per example, equal where the inputs are."""
    return [hashlib.sha256(row.data).digest() for chunk in _chunks(examples) for row in chunk]


def _chunks(examples: Examples) -> Iterator[np.ndarray]:
    step = max(1, _CHUNK_VALUES // math.prod(examples.shape))
    for start in range(0, len(examples), step):
        yield examples.inputs(slice(start, start + step))
