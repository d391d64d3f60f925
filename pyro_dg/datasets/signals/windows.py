"""Cutting recordings into windows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pyro_dg.console import log
from pyro_dg.datasets.examples import Examples
from pyro_dg.errors import InputError, listed


class Stretch(NamedTuple):
    """A part of one recording without a break or a change of label. What is not known is ""."""

    samples: np.ndarray
    """[channels, time]"""
    path: str
    start: int
    """How many time steps of the file come before it."""
    label: str = ""
    domain: str = ""
    group: str = ""
    split: str = ""


def cut(stretches: Sequence[Stretch], length: int, step: int) -> Examples:
    """The windows that fit into a stretch. They are views: overlap costs no memory."""
    long_enough = [stretch for stretch in stretches if stretch.samples.shape[1] >= length]
    _check_losses(stretches, long_enough, length)
    lengths = np.array([stretch.samples.shape[1] for stretch in long_enough])
    starts = [np.arange(0, steps - length + 1, step) for steps in lengths]
    owners = np.repeat(np.arange(len(starts)), [len(own) for own in starts])
    samples = np.concatenate([s.samples for s in long_enough], axis=1, dtype=np.float32)
    named = Examples.from_names(
        lengths,
        labels=[stretch.label for stretch in long_enough],
        domains=[stretch.domain for stretch in long_enough],
        groups=[stretch.group for stretch in long_enough],
        splits=[stretch.split for stretch in long_enough],
    )
    paths = [
        f"{stretch.path}[{first}:{first + length}]"
        for stretch, own in zip(long_enough, starts, strict=True)
        for first in (stretch.start + own).tolist()
    ]
    return replace(
        named.take(owners),
        store=sliding_window_view(samples, length, axis=1).transpose(1, 0, 2),
        rows=(lengths.cumsum() - lengths)[owners] + np.concatenate(starts),
        paths=np.array(paths),
    )


def _check_losses(stretches: Sequence[Stretch], kept: Sequence[Stretch], length: int) -> None:
    if not kept:
        longest = max(stretches, key=lambda stretch: stretch.samples.shape[1])
        raise InputError(
            f"A window of {length:,} time steps fits into no recording: the longest stretch of one "
            f"recording and one label has {longest.samples.shape[1]:,}, in {longest.path}. "
            "Give longer recordings, or train with a lower window_length."
        )
    total, used = (sum(s.samples.shape[1] for s in part) for part in (stretches, kept))
    lost = {s.label for s in stretches} - {s.label for s in kept} - {""}
    if used < total:
        log.warning(
            "Left out %s of %s time steps, in stretches shorter than a window of %s%s.",
            *(f"{count:,}" for count in (total - used, total, length)),
            f". That is all of the classes {listed(sorted(lost))}" if lost else "",
        )
