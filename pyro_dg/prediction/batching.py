"""How many inputs a batch can hold, by the memory that the networks take for each."""

from collections.abc import Callable
from itertools import chain
from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from pyro_dg.datasets.feeding.batches import Batch

BATCH_SIZE = 64
"""The least that is chosen."""
_CPU_BYTES, _GPU_BYTES = 2**23, 2**26
"""Of a batch's largest activation. On a CPU, larger ones fall out of the processor's cache."""


def fitting_size(run: Callable[[Batch], Any], trial: Batch, networks: nn.Module) -> int:
    """The batch size for `run`, which passes a batch through the `networks`."""
    with _LargestActivation(networks) as largest:
        run(trial)
    budget = _CPU_BYTES if trial.x.device.type == "cpu" else _GPU_BYTES
    return max(BATCH_SIZE, budget * trial.size // max(largest.bytes, trial.x_aug.nbytes))


class _LargestActivation(TorchFunctionMode):
    def __init__(self, networks: nn.Module):
        super().__init__()
        self.weights = set(map(id, chain(networks.parameters(), networks.buffers())))
        self.bytes = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if isinstance(result, Tensor):
            whole = result if result._base is None else result._base  # of which it is a view
            if id(whole) not in self.weights:
                self.bytes = max(self.bytes, whole.numel() * whole.element_size())
        return result
