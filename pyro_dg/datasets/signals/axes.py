"""Which axis of an array of signals is the time."""

from dataclasses import replace

import numpy as np

from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.signals.schema import SignalSchema
from pyro_dg.errors import InputError

_VALUES_SAMPLED = 2**20
_USUAL_STEPS = 16
"""Fewer than this are more often channels than time steps."""


def has_channels_last(examples: Examples, schema: SignalSchema) -> bool:
    """A run's shape decides. Before there is one, the setting does, or else the values."""
    first, last = examples.shape
    if examples.lengths is not None:  # the axis whose length varies is the time
        return False
    if schema.shape and first != last:
        if schema.is_of_sound_files:  # which takes any number of channels
            return first > last
        channels, steps = schema.shape
        return last == channels and (first == steps or schema.takes_any_length)
    if schema.channels_last is not None or first <= last:
        return bool(schema.channels_last)

    rows = np.random.default_rng(0).permutation(len(examples))
    x = examples.inputs(rows[: _VALUES_SAMPLED // (first * last) + 1]).astype(np.float64)
    along_first, along_last = _roughness(x, 1), _roughness(x, 2)
    if 2 * along_first < along_last:
        return True
    if last >= _USUAL_STEPS and (2 * along_last < along_first or first <= 2 * last):
        return False
    raise InputError(
        f"The signals have the shape [N, {first}, {last}], and their values do not show which axis "
        f"is the time. For {first} time steps of {last} channels, give --set channels_last=true. "
        f"For {first} channels of {last} steps, give --set channels_last=false."
    )


def oriented(examples: Examples, channels_last: bool) -> Examples:
    return replace(examples, store=examples.store.transpose(0, 2, 1)) if channels_last else examples


def _roughness(x: np.ndarray, axis: int) -> float:
    """From 0 where neighbours along an axis predict each other, as in time, to 1 where not."""
    x = np.moveaxis(x - x.mean(0), axis, 0).reshape(x.shape[axis], -1)
    x /= np.linalg.norm(x, axis=1, keepdims=True) + 1e-30
    return 1 - float(np.abs((x[1:] * x[:-1]).sum(1)).mean())
