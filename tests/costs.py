"""What a call costs, in sizes that are the same on every computer."""

import tracemalloc

from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


def peak_bytes(call):
    """The most that Python and numpy hold at once."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def tensor_sizes(call):
    """The bytes of each tensor that torch allocates, in backward passes too."""
    sizes = []

    def stores(values):
        tensors = [value for value in tree_leaves(values) if isinstance(value, Tensor)]
        return {t.untyped_storage().data_ptr(): t.untyped_storage().nbytes() for t in tensors}

    class Measuring(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            given, result = stores((args, kwargs)), operation(*args, **kwargs or {})
            sizes.extend(size for place, size in stores(result).items() if place not in given)
            return result

    with Measuring():
        call()
    return sizes
