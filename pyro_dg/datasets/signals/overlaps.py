"""Finding the overlaps among windows that came ready-cut, so that no split divides them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pyro_dg.console import log
from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.signals import offsets
from pyro_dg.datasets.signals.schema import SignalSchema

_LEAST_STEPS = 8
_LEAST_DISTINCT_VALUES = 6
"""A start with fewer, such as a silence, may recur by chance."""
_STEPS_OF_A_SHAPE = 12
_LEVELS = 5
"""To a radian. With more, rounding errors would often change one."""
_TOLERANCE = 1e-4
_WINDOWS_SAMPLED = 32
_CHUNK_VALUES = 2**20
_BASE = 0x9E3779B97F4A7C15  # odd, and so has an inverse modulo 2**64


def with_overlaps_as_groups(examples: Examples, schema: SignalSchema) -> Examples:
    """Without groups, windows share one if the first tenth of one recurs in another."""
    span = max(_LEAST_STEPS, examples.shape[1] // 10)
    if (examples.groups != "").any() or examples.shape[1] <= span:
        return examples
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    own = offsets.of_signals(examples.store)
    links = [found[:2] for found in _recurrences(examples, span, partial(offsets.without, own))]
    if schema.finds_rescaled_overlaps and _are_rescaled(examples):
        span = min(span, _STEPS_OF_A_SHAPE)
        found = _recurrences(examples, span - 2, _shapes)
        links += [_true_copies(examples, span, *each) for each in found]
    if not links:
        return examples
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


def _recurrences(
    examples: Examples, span: int, codes_of: Callable[[np.ndarray], np.ndarray]
) -> Iterator[np.ndarray]:
    """[3, n] for each chunk: a window, one whose first `span` codes recur in it, and where."""
    size = max(1, _CHUNK_VALUES // math.prod(examples.shape))
    heads, are_telling = [], []
    for chunk in examples.in_chunks(size):
        head = codes_of(chunk.inputs())[:, :, :span]
        heads.append(_hashes(head, span)[:, 0])
        changes = np.diff(np.sort(head, 2)) != 0
        are_telling.append(changes.sum((1, 2)) >= min(_LEAST_DISTINCT_VALUES, span - 2))
    owners = np.flatnonzero(np.concatenate(are_telling))
    known, firsts = np.unique(np.concatenate(heads)[owners], return_index=True)
    for number, chunk in enumerate(examples.in_chunks(size) if len(known) else ()):
        hashes = _hashes(codes_of(chunk.inputs()), span)
        places = np.searchsorted(known, hashes).clip(max=len(known) - 1)
        rows, starts = np.nonzero(known[places] == hashes)
        yield np.array([rows + number * size, owners[firsts[places[rows, starts]]], starts])


def _are_rescaled(examples: Examples) -> bool:
    """Whether each was standardized, centred or brought to one range, whole or by channel."""
    x = examples.inputs(slice(None, None, len(examples) // _WINDOWS_SAMPLED + 1))
    statistics = (np.mean, np.median, np.std, np.max, lambda x, axis: np.abs(x).max(axis))
    spreads = (np.ptp(of(x, axis), axis=0).max() for of in statistics for axis in (2, (1, 2)))
    return any(spread <= _TOLERANCE * x.std() for spread in spreads)


def _shapes(signals: np.ndarray) -> np.ndarray:
    """The angle of each two successive steps, coarsely. No shift or factor changes it."""
    steps = np.diff(signals)
    return np.floor(_LEVELS * np.arctan2(steps[..., 1:], steps[..., :-1]) + 0.4, dtype=np.float32)


def _true_copies(
    examples: Examples, span: int, rows: np.ndarray, owners: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """Those of the recurrences that are more than alike. A periodic signal's do not count."""
    is_kept = (starts > 0) & ~np.isin(owners, rows[(starts > 0) & (rows == owners)])
    rows, owners, starts = rows[is_kept], owners[is_kept], starts[is_kept]
    pieces = sliding_window_view(examples.store, span, axis=2)
    both = np.stack([pieces[examples.rows[rows], :, starts], pieces[examples.rows[owners], :, 0]])
    both = both - both.mean(3, keepdims=True)
    both /= np.linalg.norm(both, axis=3, keepdims=True) + 1e-30
    return np.array([rows, owners])[:, np.abs(both[0] - both[1]).max((1, 2)) < _TOLERANCE]


def _hashes(signals: np.ndarray, span: int) -> np.ndarray:
    """[n, time - span + 1]: a rolling hash, modulo 2**64, of each `span` steps of all channels."""
    _, channels, steps = signals.shape
    weights = np.random.default_rng(0).integers(2**63, size=(channels, 1), dtype=np.uint64) * 2 + 1
    by_step = (np.ascontiguousarray(signals).view(np.uint32) * weights).sum(1)
    powers, inverses = (np.full(steps, pow(_BASE, e, 2**64), np.uint64).cumprod() for e in (1, -1))
    sums = np.pad((by_step * powers).cumsum(1), ((0, 0), (1, 0)))
    return (sums[:, span:] - sums[:, :-span]) * inverses[: steps - span + 1]
