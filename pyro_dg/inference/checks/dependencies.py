"""What a tensor was really computed from.

Both answers come from the operations that ran and not from their values, so a layer that starts
at zero, a dead ReLU or a weight of 0 hides nothing.
"""

from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import suppress
from typing import Any

from torch import Tensor, UntypedStorage
from torch.overrides import TorchFunctionMode


class Dependencies(TorchFunctionMode):
    """While this is active, the names given to tensors pass to all that is computed from them.

    Autograd would lose them at `detach` and at integers, and Pyro's `ProvenanceTensor` at a
    write in place. Names stick to a tensor's memory, so that its views have them too.
    """

    def __init__(self) -> None:
        super().__init__()
        self._names: dict[UntypedStorage, Set[str]] = {}

    def name(self, tensor: Tensor, name: str) -> None:
        self._add(_storages([tensor]), {name})

    def of(self, tensor: Tensor) -> set[str]:
        return self._names_in(_storages([tensor]))

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        operation = getattr(func, "__name__", "")
        inputs = [*args, *kwargs.values()]
        if names := self._names_in(_storages(_read_by(operation, inputs))):
            is_in_place = operation.endswith("_") and not operation.endswith("__")
            written = args[:1] if is_in_place or operation == "__setitem__" else [kwargs.get("out")]
            fresh = set(_storages([result]))
            if operation != "__getitem__":  # there, even a view depends on the index
                fresh -= set(_storages(inputs))
            self._add([*fresh, *_storages(written)], names)
        return result

    def _add(self, storages: Iterable[UntypedStorage], names: Set[str]) -> None:
        for storage in storages:
            self._names[storage] = self._names.get(storage, set()) | names

    def _names_in(self, storages: Iterable[UntypedStorage]) -> set[str]:
        return {name for storage in storages for name in self._names.get(storage, ())}


def _read_by(operation: str, inputs: list[Any]) -> list[Any]:
    """The inputs that an operation reads. `zeros_like` and `type_as` only borrow from one."""
    if operation.endswith("_like") or operation.startswith("new_"):
        return inputs[1:]
    return inputs[:1] if operation.endswith("_as") or operation == "to" else inputs


def _storages(values: Iterable[Any]) -> Iterator[UntypedStorage]:
    for value in values:
        if isinstance(value, list | tuple):
            yield from _storages(value)
        elif isinstance(value, Tensor):
            with suppress(RuntimeError):  # sparse tensors have none
                yield value.untyped_storage()


def gradient_leaves(outputs: Iterable[Tensor]) -> set[Tensor]:
    """The tensors that a backward pass from `outputs` would reach. None is run."""
    waiting: list[Any] = [output.grad_fn for output in outputs]
    seen: set[Any] = {None}
    while waiting:
        node = waiting.pop()
        if node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return {node.variable for node in seen if hasattr(node, "variable")}
