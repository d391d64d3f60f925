"""When a trace may stand in for the networks, and keeping their traces."""

from collections.abc import Callable, Hashable, Mapping, ValuesView
from itertools import chain
from operator import is_
from typing import Any

import torch
from pyro.poutine.runtime import am_i_wrapped
from torch import nn

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.inference.modes import all_modules, differentiates, evaluating
from pyro_dg.prediction.tracing import Tensors, Trace, traced

_KNOWN_CODE = ("pyro_dg.", "torch.nn.")
"""A user's own code may do anything beside tensor operations, and so is always run."""
_MOST_SHAPES = 16


class Traces:
    """Those of one predictor. A shape of batch is traced when it comes for the second time."""

    def __init__(self) -> None:
        self._views: list[ValuesView[Any]] = []
        """Of all that the modules hold, as it changes. `_parts` is what they held when traced."""
        self._parts: list[Any] = []
        self._is_traceable = False
        self._met: set[Hashable] = set()
        self._traces: dict[Hashable, Trace | None] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of the networks has other weights."""
        return Traces, ()

    def suit(self, networks: nn.Module) -> bool:
        """To be asked before each use: it forgets the traces once any part has been replaced."""
        parts = list(chain.from_iterable(self._views))
        if not parts or len(parts) != len(self._parts) or not all(map(is_, parts, self._parts)):
            self._start_anew(networks)
        return self._is_traceable and not (am_i_wrapped() or torch.is_inference_mode_enabled())

    def _start_anew(self, networks: nn.Module) -> None:
        modules = all_modules(networks)[1:]
        contents: list[Mapping[Any, Any]] = [networks._modules]
        for each in modules:
            contents += vars(each), each._modules, each._parameters, each._buffers
            contents += each._forward_hooks, each._forward_pre_hooks
        self._views = [content.values() for content in contents]
        self._parts, self._traces = list(chain.from_iterable(self._views)), {}
        self._is_traceable = all(map(_is_plain, modules)) and not differentiates(networks)

    def run(
        self, of: Callable[[Batch], Tensors], name: Hashable, batch: Batch, networks: nn.Module
    ) -> Tensors:
        """What `of` gives for a batch without labels. `name` tells it from other functions."""
        inputs = [batch.x, batch.x_aug, batch.y, batch.d]
        inputs += [] if batch.x_linear is None else [batch.x_linear]
        key = name, batch.x.shape, batch.x.stride(), batch.x_aug.stride(), batch.x.device
        if trace := self._traces.get(key):
            return trace(inputs)
        with evaluating(networks):
            if key in self._met and key not in self._traces:
                outputs, self._traces[key] = traced(lambda: of(batch), inputs)
                return outputs
            if len(self._met) == _MOST_SHAPES:
                self._met, self._traces = set(), {}
            self._met.add(key)
            return of(batch)


def _is_plain(module: nn.Module) -> bool:
    if module.training or module._forward_hooks or module._forward_pre_hooks:
        return False
    return type(module).__module__.startswith(_KNOWN_CODE) and "forward" not in vars(module)
