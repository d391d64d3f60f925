"""Getting stored inputs to a device without making the host wait for it."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from pyro_dg.datasets.examples import Examples

SHARE_OF_FREE_MEMORY = 0.25
"""What the data may take of a GPU. The rest is for the networks."""
_UPLOAD_BYTES = 2**26


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    """A copy from pageable memory would wait for the GPU; one from pinned memory does not."""
    return _staged(torch.tensor(array, device="cpu"), device).to(device, non_blocking=True)


class InputSource:
    """The inputs of some examples, on a device."""

    def __init__(self, examples: Examples, device: torch.device):
        self.examples = examples
        self.device = device
        self.resident: Tensor | None = None
        self._read_ahead: dict[bytes, Future[Tensor]] = {}

    def take(self, index: np.ndarray) -> Tensor:
        """The inputs at `index`, flat."""
        if self.resident is not None:
            return self.resident[upload(index.ravel(), self.device)]
        reading = self._read_ahead.get(index.tobytes())
        staged = reading.result() if reading else self._read(index)
        return staged.to(self.device, non_blocking=True)

    def keep_on_device(self) -> None:
        """Upload all inputs once, if they fit."""
        size = len(self.examples) * self.examples.store[:1].nbytes
        if self.resident is not None or size > SHARE_OF_FREE_MEMORY * _free_bytes(self.device):
            return
        every = np.arange(len(self.examples))
        parts = np.array_split(every, size // _UPLOAD_BYTES + 1)
        self.resident = torch.cat([self.take(part) for part in parts])

    def ahead(
        self, steps: Iterable[np.ndarray], share: slice = slice(None)
    ) -> Iterator[np.ndarray]:
        """Pass `steps` on, while a thread reads the columns `share` of the next one for `take`."""
        if self.device.type == "cpu" or self.resident is not None:
            yield from steps
            return
        reader = ThreadPoolExecutor(1)
        try:
            for index, following in pairwise([*steps, None]):
                assert index is not None
                key = index[:, share].tobytes()
                self._read_ahead = {k: v for k, v in self._read_ahead.items() if k == key}
                if following is not None:
                    own = following[:, share]
                    self._read_ahead[own.tobytes()] = reader.submit(self._read, own)
                yield index
        finally:
            reader.shutdown()
            self._read_ahead = {}

    def _read(self, index: np.ndarray) -> Tensor:
        return _staged(torch.from_numpy(self.examples.inputs(index.ravel())), self.device)


def _staged(tensor: Tensor, device: torch.device) -> Tensor:
    if device.type != "cuda":
        return tensor
    with torch.cuda.device(device):  # or a new thread would claim memory on GPU 0
        return tensor.pin_memory()


def _free_bytes(device: torch.device) -> int:
    """None on a CPU, where the store is already in memory or mapped into it."""
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0
