"""Finding the overlaps among windows that came ready-cut, so that no split divides them."""

from dataclasses import replace

import numpy as np

from pyro_dg.console import log
from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.signals import offsets

_LEAST_STEPS = 8
_LEAST_DISTINCT_VALUES = 6
"""A start with fewer, such as a silence, may recur by chance."""
_CHUNK_VALUES = 2**20
_BASE = 0x9E3779B97F4A7C15  # odd, and so has an inverse modulo 2**64


def with_overlaps_as_groups(examples: Examples) -> Examples:
    """Without groups, windows share one if the first tenth of one recurs in another."""
    channels, steps = examples.shape
    span = max(_LEAST_STEPS, steps // 10)
    if (examples.groups != "").any() or steps <= span:
        return examples
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    size = max(1, _CHUNK_VALUES // (channels * steps))
    own = offsets.of_signals(examples.store)
    heads, are_telling = [], []
    for chunk in examples.in_chunks(size):
        head = offsets.without(own, chunk.inputs()[:, :, :span])
        heads.append(_hashes(head, span)[:, 0])
        changes = np.diff(np.sort(head, 2)) != 0
        are_telling.append(changes.sum((1, 2)) >= _LEAST_DISTINCT_VALUES)
    owners = np.flatnonzero(np.concatenate(are_telling))
    known, firsts = np.unique(np.concatenate(heads)[owners], return_index=True)
    if not len(known):
        return examples

    links = []
    for number, chunk in enumerate(examples.in_chunks(size)):
        hashes = _hashes(offsets.without(own, chunk.inputs()), span)
        places = np.searchsorted(known, hashes).clip(max=len(known) - 1)
        rows, steps_in = np.nonzero(known[places] == hashes)
        links.append([rows + number * size, owners[firsts[places[rows, steps_in]]]])
    ends = np.concatenate(links, axis=1)
    graph = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (len(examples),) * 2)
    _, chains = connected_components(graph, directed=False)
    is_chained = np.bincount(chains)[chains] > 1
    if not is_chained.any():
        return examples
    log.info(
        "%s of %s windows overlap others, and stay with them in any split. "
        "Give groups to keep whole recordings together.",
        *(f"{is_chained.sum():,}", f"{len(examples):,}"),
    )
    return replace(examples, groups=np.where(is_chained, np.char.mod("overlap %d", chains), ""))


def _hashes(signals: np.ndarray, span: int) -> np.ndarray:
    """[n, time - span + 1]: a rolling hash, modulo 2**64, of each `span` steps of all channels."""
    _, channels, steps = signals.shape
    weights = np.random.default_rng(0).integers(2**63, size=(channels, 1), dtype=np.uint64) * 2 + 1
    by_step = (np.ascontiguousarray(signals).view(np.uint32) * weights).sum(1)
    powers, inverses = (np.full(steps, pow(_BASE, e, 2**64), np.uint64).cumprod() for e in (1, -1))
    sums = np.pad((by_step * powers).cumsum(1), ((0, 0), (1, 0)))
    return (sums[:, span:] - sums[:, :-span]) * inverses[: steps - span + 1]
