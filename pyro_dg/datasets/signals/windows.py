"""Cutting recordings into windows."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pyro_dg.console import log
from pyro_dg.datasets.examples import Examples, number_names
from pyro_dg.datasets.signals.resampling import interpolated, resampled
from pyro_dg.errors import InputError, listed

USUAL_WINDOW = 128

_RATE_TOLERANCE = 1.1
_MOST_RESAMPLING = 50


class Stretch(NamedTuple):
    """A part of one recording without a break or a change of class. What is not known is ""."""

    samples: np.ndarray
    """[channels, time]"""
    path: str
    rows: range
    """Where it lies among the rows or samples of its file."""
    label: str = ""
    domain: str = ""
    group: str = ""
    split: str = ""
    time_step: float | None = None
    """The time between its samples, where a clock tells."""
    times: np.ndarray | None = None
    """When each sample was taken, if they lie unevenly."""
    places: np.ndarray | None = None
    """If so, and once they are resampled: how many of the `rows` lie before each, and in all."""
    flag: str = ""
    labels: np.ndarray | None = None
    """For a number that changes along it: the label of each of its rows. `label` is the last."""

    def summary(self) -> np.ndarray:
        """Of each channel: its level, its spread, and the size of its steps."""
        steps = np.abs(np.diff(self.samples, prepend=self.samples[:, :1]))
        return np.r_[self.samples.mean(1), self.samples.std(1), steps.mean(1)]

    def ratio_to(self, time_step: float | None) -> float:
        """How many of those steps one of its own makes."""
        return self.time_step / time_step if self.time_step and time_step else 1.0


def cut(stretches: Sequence[Stretch], length: int, step: int) -> Examples:
    """The windows that fit into a stretch. They are views: overlap costs no memory."""
    long_enough = [stretch for stretch in stretches if stretch.samples.shape[1] >= length]
    _check_losses(stretches, long_enough, length)
    lengths = np.array([stretch.samples.shape[1] for stretch in long_enough])
    starts = [_starts(stretch, length, step) for stretch in long_enough]
    owners = np.repeat(np.arange(len(starts)), [len(own) for own in starts])
    samples = np.concatenate([s.samples for s in long_enough], axis=1, dtype=np.float32)
    named = Examples.from_names(
        lengths,
        "signal",
        domains=[stretch.domain for stretch in long_enough],
        groups=[stretch.group for stretch in long_enough],
        splits=[stretch.split for stretch in long_enough],
    )
    paths = [
        name
        for s, own in zip(long_enough, starts, strict=True)
        for name in _window_names(s, own, length)
    ]
    named = replace(named, flags=flags_or_none([stretch.flag for stretch in long_enough]))
    labels = [_last_labels(s, own + length) for s, own in zip(long_enough, starts, strict=True)]
    y, classes = number_names(np.concatenate(labels))
    return replace(
        named.take(owners),
        y=y,
        classes=classes,
        store=sliding_window_view(samples, length, axis=1).transpose(1, 0, 2),
        rows=(lengths.cumsum() - lengths)[owners] + np.concatenate(starts),
        paths=np.array(paths),
    )


def at_one_rate(stretches: Sequence[Stretch], time_step: float | None) -> list[Stretch]:
    """Resample the stretches whose clock runs unevenly, or at another step."""
    results = []
    for stretch in stretches:
        ratio = stretch.ratio_to(time_step)
        if max(ratio, 1 / ratio) > _MOST_RESAMPLING:
            raise InputError(
                f"The rows of {stretch.path} lie {stretch.time_step:g} apart in time, but most of "
                f"the training rows lie {time_step:g} apart. Give every time column one unit, or "
                "name it in ignore_columns."
            )
        if stretch.times is not None:
            stretch = _evenly_spaced(stretch, stretch.times, time_step)
        elif is_other_rate(ratio) and stretch.samples.shape[1] > 1:
            fraction = Fraction(ratio).limit_denominator(100)
            stretch = stretch._replace(samples=resampled(stretch.samples, fraction))
        results.append(stretch)
    return results


def is_other_rate(ratio: float) -> bool:
    return max(ratio, 1 / ratio) > _RATE_TOLERANCE


def flags_or_none(flags: Sequence[str]) -> np.ndarray | None:
    return np.array(flags, object) if any(flags) else None


def _evenly_spaced(stretch: Stretch, times: np.ndarray, time_step: float | None) -> Stretch:
    times, step = times - times[0], time_step or stretch.time_step or 1.0
    samples = interpolated(stretch.samples, times, step)
    places = np.searchsorted(times, (np.arange(samples.shape[1] + 1) - 0.5) * step)
    return stretch._replace(samples=samples, times=None, places=places)


def _starts(stretch: Stretch, length: int, step: int) -> np.ndarray:
    """Where a number changes, a window ends at the latest row, and at each of a few with labels."""
    last = stretch.samples.shape[1] - length
    if stretch.labels is None:
        return np.arange(0, last + 1, step)
    starts, rows = np.arange(last % step, last + 1, step), np.flatnonzero(stretch.labels != "")
    if 2 * len(rows) > len(stretch.labels):
        return starts
    every = np.arange(length, last + length + 1)
    ends = np.searchsorted(_last_rows(stretch, every), rows[rows >= _last_rows(stretch, every[0])])
    ends = ends[np.unique(ends // step, return_index=True)[1]].clip(max=last)
    return np.union1d(starts[~np.isin(starts // step, ends // step) | (starts == last)], ends)


def _last_labels(stretch: Stretch, ends: np.ndarray) -> np.ndarray:
    if stretch.labels is None:
        return np.full(len(ends), stretch.label, object)
    return stretch.labels[_last_rows(stretch, ends)].astype(object)


def _last_rows(stretch: Stretch, ends: np.ndarray) -> np.ndarray:
    """Of the windows that end before these samples, as places among the stretch's `labels`."""
    assert stretch.labels is not None
    count, places = len(stretch.labels), stretch.places
    rows = ends * count // stretch.samples.shape[1] if places is None else places[ends]
    return np.clip(rows - 1, 0, count - 1)


def _window_names(stretch: Stretch, starts: np.ndarray, length: int) -> list[str]:
    """The file, and the window's first and last row in it, counted from 1."""
    steps, count = np.c_[starts, starts + length], stretch.samples.shape[1]
    if stretch.places is not None:
        steps, count = stretch.places[steps], stretch.places[-1]
    ends = stretch.rows.start + (steps * (len(stretch.rows) / count)).round().astype(int)
    return [f"{stretch.path}#{before + 1}-{last}" for before, last in ends.tolist()]


def _check_losses(stretches: Sequence[Stretch], kept: Sequence[Stretch], length: int) -> None:
    if not stretches:
        raise InputError("The recordings hold no values. Fill in the channels' columns.")
    if not kept:
        longest = max(stretches, key=lambda stretch: stretch.samples.shape[1])
        raise InputError(
            f"A window of {length:,} time steps fits into no recording: the longest stretch of one "
            f"recording and one label has {longest.samples.shape[1]:,}, in {longest.path}. "
            "Give longer recordings, or train with a lower window_length."
        )
    total, used = (sum(s.samples.shape[1] for s in part) for part in (stretches, kept))
    lost = {s.label for s in stretches if s.labels is None} - {s.label for s in kept} - {""}
    if used < total:
        log.warning(
            "Left out %s of %s time steps, in stretches shorter than a window of %s%s.",
            *(f"{count:,}" for count in (total - used, total, length)),
            f". That is all of the classes {listed(sorted(lost))}" if lost else "",
        )
