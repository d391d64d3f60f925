"""A pass through the networks as a list of tensor operations, for batches of one shape.

For a few inputs, Pyro's handlers, distributions and modules take longer than the arithmetic. A
trace leaves them out, and with them whatever is computed but not used, such as a Normal's scale.
It calls the same functions on the same weights, so its results are the same to the last bit.
`torch.export` would take seconds to make one, and this takes about as long as the pass itself.
"""

from collections.abc import Callable, Iterator, Sequence
from operator import getitem
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

Tensors = dict[str, Tensor]

_OF_THE_LAYOUT = frozenset(
    ("__get__", "__len__", "dim", "size", "numel", "is_floating_point", "is_contiguous")
)
"""Functions that tell Python about a tensor, but nothing about its values."""


class _Step(NamedTuple):
    """Numbers are places in a list of values."""

    function: Callable[..., Any]
    args: list[int]
    kwargs: dict[str, int]
    result: int
    is_in_place: bool = False

    @property
    def reads(self) -> set[int]:
        return {*self.args, *self.kwargs.values()}


class Trace:
    def __init__(self, constants: list[Any], steps: list[_Step], outputs: dict[str, int]):
        self.constants, self.outputs = constants, outputs
        needed = set(outputs.values())
        self.steps: list[tuple[_Step, set[int]]] = []
        """Each with the values that no later one reads."""
        for step in reversed(steps):
            if step.is_in_place or step.result in needed:
                self.steps.insert(0, (step, (step.reads | {step.result}) - needed))
                needed |= step.reads

    def __call__(self, inputs: Sequence[Tensor]) -> Tensors:
        values = [*inputs, *self.constants[len(inputs) :]]
        with torch.inference_mode():
            for (function, args, kwargs, result, _), spent in self.steps:
                named = {name: values[place] for name, place in kwargs.items()} if kwargs else {}
                values[result] = function(*map(values.__getitem__, args), **named)
                for place in spent:
                    values[place] = None
        return {name: values[place] for name, place in self.outputs.items()}


def traced(run: Callable[[], Tensors], inputs: Sequence[Tensor]) -> tuple[Tensors, Trace | None]:
    """What `run` makes of the `inputs`, and its trace. None if Python looked at any values."""
    with _Recorder(inputs) as recorder:
        outputs = run()
    places = {name: recorder.place_of(tensor) for name, tensor in outputs.items()}
    trace = Trace(recorder.constants, recorder.steps, places)
    return outputs, trace if recorder.is_complete else None


class _Recorder(TorchFunctionMode):
    def __init__(self, inputs: Sequence[Tensor]):
        super().__init__()
        self.places = WeakIdKeyDictionary({tensor: place for place, tensor in enumerate(inputs)})
        self.constants: list[Any] = [None] * len(inputs)
        """Weights and plain arguments, with None in the places of inputs and results."""
        self.steps: list[_Step] = []
        self.is_complete = True

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        given = list(_tensors_in([args, list(kwargs.values())]))
        versions = [tensor._version for tensor in given]
        result = func(*args, **kwargs)
        is_in_place = versions != [tensor._version for tensor in given]
        if not (is_in_place or any(True for _ in _tensors_in(result))):
            self.is_complete &= not given or func.__name__ in _OF_THE_LAYOUT
            return result
        places = list(map(self.place_of, args)), {k: self.place_of(v) for k, v in kwargs.items()}
        self._note(result, self._add(func, *places, is_in_place), given)
        return result

    def place_of(self, value: Any) -> int:
        if isinstance(value, Tensor) and value in self.places:
            return self.places[value]
        if isinstance(value, list | tuple) and any(True for _ in _tensors_in(value)):
            kind = list if isinstance(value, list) else tuple
            return self._add(lambda *items: kind(items), list(map(self.place_of, value)), {})
        self.constants.append(value)
        return len(self.constants) - 1

    def _add(
        self, func: Any, args: list[int], kwargs: dict[str, int], in_place: bool = False
    ) -> int:
        self.steps.append(_Step(func, args, kwargs, place := self.place_of(None), in_place))
        return place

    def _note(self, result: Any, place: int, given: list[Tensor]) -> None:
        """A tensor that a function only hands back, as dropout does, keeps its place."""
        if isinstance(result, list | tuple):
            for number, item in enumerate(result):
                self._note(item, self._add(getitem, [place, self.place_of(number)], {}), given)
        elif isinstance(result, Tensor) and not any(result is tensor for tensor in given):
            self.places[result] = place


def _tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors_in(item)
