"""Placing a table's rows on its clock: their order, the pauses, and when each was sampled."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

_RECENT_ROWS = 64
_FEWEST_CLASHES, _LEAST_SHARE_CLASHING = 4, 0.15
_HOLE = 1.5
"""A step of this many usual ones has room for a further row."""
_MOST_JITTER = 4
"""In rows."""
_MIN_PAUSE_STEPS = 5
_LONGEST_BURST = 16
_AT_ONCE = 0.1
"""Rows that lie under this share of a step apart arrived together."""
_SMALL_PACKET = 8
_FEWEST_PACKETS = 4
_LAGS = (4, 16, 64)
_ACCUMULATION = 2.5


class Span(NamedTuple):
    """The rows of a recording between two pauses."""

    start: int
    end: int
    time_step: float | None = None
    """None if the clock is too coarse to tell."""
    times: np.ndarray | None = None
    """When each row was sampled, if they lie unevenly."""


def recordings(
    rows: np.ndarray, times: np.ndarray, digests: Callable[[], np.ndarray]
) -> list[np.ndarray]:
    """The rows of each recording, in the order of time. Equal rows have equal `digests`.

    Where the clock steps back, rows that fill a hole came late, and rows that were there before
    were sent twice. Other rows at times that are taken mean that the clock has started again.
    """
    steps = np.diff(times[rows])
    share_back = (steps < 0).sum() / max(1, np.count_nonzero(steps))
    if share_back > 0.75:  # newest first
        rows, steps = rows[::-1], -steps[::-1]
    stamps, begins = times[rows], [0]
    is_kept, reached = np.ones(len(rows), bool), stamps.copy()
    is_shuffled = 0.25 < share_back <= 0.75
    backs = np.flatnonzero((steps < 0) & (not is_shuffled)) + 1
    for start, end in pairwise([*backs, len(rows)]):
        begin, new = begins[-1], stamps[start:end]
        first = begin + int(np.searchsorted(reached[begin:start], new[0]))
        old = slice(max(begin, first - _RECENT_ROWS), start)
        is_behind = new <= reached[start - 1]
        is_repeat = np.isin(new, stamps[old]) & is_behind
        if is_repeat[is_behind].all():
            is_repeat &= np.isin(digests()[rows[start:end]], digests()[rows[old]])
        if is_repeat[is_behind].all():
            is_kept[start:end] = ~is_repeat
        elif _starts_again(np.unique(stamps[old]), np.unique(new[is_behind])):
            begins.append(start)
            continue
        reached[start:end] = np.maximum(new, reached[start - 1])
    parts = (rows[a:b][is_kept[a:b]] for a, b in pairwise([*begins, len(rows)]))
    return [part[_order(times[part])] for part in parts]


def _order(stamps: np.ndarray) -> np.ndarray:
    """Where jitter alone makes neighbours' stamps cross, the rows are in order as they are."""
    order, as_given = np.argsort(stamps, kind="stable"), np.arange(len(stamps))
    if not 0 < np.abs(order - as_given).max() <= _MOST_JITTER < len(stamps) / 4:
        return order
    low, usual, high = np.quantile(np.diff(stamps[order]), [0.25, 0.5, 0.75])
    return as_given if high - low > usual / 2 > 0 and low > 0 else order


def _starts_again(old: np.ndarray, new: np.ndarray) -> bool:
    """Both are distinct stamps, in order, and none of the new lies after the last of the old."""
    gaps = np.diff(old, append=np.inf)
    usual = np.median(gaps[:-1] if len(old) > 1 else np.r_[np.diff(new), 0])
    early, new = new[new < old[0]], new[new >= old[0]]
    if len(early) and old[0] - early[-1] > _MIN_PAUSE_STEPS * usual:
        return True
    slots = np.searchsorted(old, new, "right") - 1
    clashes = len(np.unique(slots[(gaps[slots] < _HOLE * usual) | (old[slots] == new)]))
    spanned = min(len(new), np.ptp(slots) + 1) if len(new) else 0
    return clashes >= max(min(_FEWEST_CLASHES, len(old)), _LEAST_SHARE_CLASHING * spanned)


def spans(times: np.ndarray, window_length: int) -> list[Span]:
    """Divide rising times at each pause, which is a step that skips over half a window.

    Rows that share a stamp are a packet, and the stamp is that of its last row.
    """
    lasts = _ends_of_packets(times, window_length)
    if len(lasts) < 2:
        return [Span(0, len(times))]
    gaps, sizes = np.diff(times[lasts]), np.diff(lasts)
    low, step, high = np.quantile(gaps / sizes, [0.25, 0.5, 0.75])
    is_irregular = np.median(sizes) > _SMALL_PACKET and high > _HOLE * low
    is_coarse = is_irregular or len(lasts) < min(_FEWEST_PACKETS, len(times))
    longest = max(_MIN_PAUSE_STEPS, window_length / 2)
    usual_gap = np.median(gaps)
    if is_coarse:
        is_pause = gaps > longest * usual_gap
    else:
        is_pause = (gaps > (longest + sizes - 1) * step) & (gaps > _HOLE * usual_gap)
        step = gaps[~is_pause].sum() / sizes[~is_pause].sum()
    found: list[Span] = []
    for own in np.split(lasts, np.flatnonzero(is_pause) + 1):
        span = Span(found[-1].end if found else 0, int(own[-1]) + 1, None if is_coarse else step)
        is_timed = not is_coarse and len(own) >= _FEWEST_PACKETS
        found.append(_timed(span, own - span.start, times[own]) if is_timed else span)
    return found


def _ends_of_packets(times: np.ndarray, window_length: int) -> np.ndarray:
    """A receiver that stamps each row as it arrives gives a packet nearly equal stamps."""
    lasts = np.flatnonzero(np.diff(times, append=np.inf) > 0)
    lag = min(_LONGEST_BURST, window_length // 4, len(lasts) // 4)
    if not lag:
        return lasts
    stamps = times[lasts]
    step = np.quantile((stamps[lag:] - stamps[:-lag]) / (lasts[lag:] - lasts[:-lag]), 0.25)
    is_close = np.diff(stamps, append=np.inf) < _AT_ONCE * step
    if is_close.mean() < 1 / 3:  # then a single close pair is chance
        is_close &= np.roll(is_close, 1) | np.roll(is_close, -1)
    return lasts[~is_close]


def _timed(span: Span, lasts: np.ndarray, stamps: np.ndarray) -> Span:
    """`lasts` are the ends of its packets."""
    stamps, sizes = stamps - stamps[0], np.diff(lasts)
    if sizes[-1] < sizes[-2]:  # the recording ended before the clock's next tick
        stamps[-1] = stamps[-2] + sizes[-1] * stamps[-2] / (lasts[-2] - lasts[0])
    step = float(stamps[-1] / (lasts[-1] - lasts[0]))
    if not _accumulates(stamps / step - lasts):
        return span._replace(time_step=step)
    from scipy.ndimage import median_filter

    steps = np.diff(stamps) / sizes
    nearby = median_filter(steps, 5, mode="mirror")
    steps = np.r_[nearby[0], np.where(steps > _HOLE * nearby, nearby, steps)]
    rows = np.arange(lasts[-1] + 1)
    packets = np.searchsorted(lasts, rows)
    times = stamps[packets] - (lasts[packets] - rows) * steps[packets]
    return span._replace(time_step=float(np.median(np.diff(times))), times=times)


def _accumulates(delays: np.ndarray) -> bool:
    """Whether the stamps' delays against an even clock, in steps, add up from row to row.

    Jitter and rounding do not: the device sampled evenly, and its samples are best left alone.
    Lost rows and changes of rate do.
    """
    jitter = np.diff(delays).std()
    drifts = (delays[lag:] - delays[:-lag] for lag in _LAGS if 2 * lag <= len(delays))
    return any(d.std() > _ACCUMULATION * jitter and np.ptp(d) > _HOLE / 2 for d in drifts)
