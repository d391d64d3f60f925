"""Copying a torch Dataset. Each item is read once, and the whole need not fit in memory."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice
from typing import IO, Any

import numpy as np
import torch
from torch.utils.data import Dataset, IterableDataset

from pyro_dg.console import track
from pyro_dg.datasets import torch_names
from pyro_dg.datasets.array_names import as_names
from pyro_dg.datasets.examples import Examples, Shape
from pyro_dg.datasets.items import Items
from pyro_dg.datasets.schema import Schema
from pyro_dg.datasets.torch_origins import chained, origins_of
from pyro_dg.devices import seeded
from pyro_dg.errors import InputError

_CPU = torch.device("cpu")


class TorchItems(Items):
    """A Dataset with its first item read, which tells its kind. Random transforms are seeded."""

    def __init__(self, dataset: Any):
        self.dataset = dataset
        self.origins = []
        self._items = self._each_item()
        with seeded(_CPU, 0):
            self._head = list(islice(self._items, 1))
            self._random_state = torch.get_rng_state()
        if not self._head:
            raise InputError("The Dataset is empty. Give one with examples.")
        self.first_input = _fields(self._head[0], 0, needs_label=False)[0]

    def copied(self, convert: Callable[[Any, int, Shape], np.ndarray], schema: Schema) -> Examples:
        labels, domains = [], []
        shape: Shape = ()
        dtype = ""
        with tempfile.TemporaryFile() as file, seeded(_CPU, 0):
            torch.set_rng_state(self._random_state)
            for index, item in enumerate(chain(self._head, self._items)):
                x, label, domain = _fields(item, index, not schema.has_optional_roles)
                row = convert(x, index, shape)
                if row.shape != (shape := shape or row.shape):
                    raise InputError(
                        f"Item {index} of the Dataset has the shape {list(row.shape)}, but the "
                        f"first has {list(shape)}. Give all one shape; for images, set image_size "
                        "and channels."
                    )
                dtype = dtype or row.dtype.name
                _append(file, row.astype(dtype, copy=False))
                labels.append(label)
                domains.append(domain)
            store = np.memmap(file, dtype, "r", shape=(len(labels), *shape))
        numbers = as_names(labels, "y", len(store), are_labels=True) or []
        names, origins = schema.torch_labels(self.dataset, labels, numbers, self.origins)
        examples = Examples.from_names(
            np.asarray(store),
            schema.kind,
            labels=as_names(names, "y", len(store), are_labels=True),
            domains=as_names(domains, "domains", len(store)),
        )
        if all(o.path for o in origins) and not torch_names.were_changed(numbers, origins):
            return replace(examples, paths=np.array([origin.path for origin in origins]))
        return examples

    def _each_item(self) -> Iterator[Any]:
        for part in chained(self.dataset):
            count = 0
            for item in _items(part):
                count += 1
                yield item
            self.origins += origins_of(part, count)


def as_items(data: Any) -> Items | None:
    return TorchItems(data) if isinstance(data, Dataset) else None


def _items(source: Any) -> Iterator[Any]:
    if isinstance(source, IterableDataset):
        return iter(source)
    return (source[index] for index in track(range(len(source)), "Reading the Dataset"))


def _fields(item: Any, index: int, needs_label: bool) -> tuple[Any, ...]:
    """The input, label and domain."""
    fields = item if isinstance(item, tuple | list) else (item,)
    if isinstance(item, Mapping) or not 1 + needs_label <= len(fields) <= 3:
        raise InputError(
            f"Item {index} of the Dataset is not (x, y) or (x, y, domain). "
            "Make __getitem__ return one of these."
        )
    return (*fields, None, None)[:3]


def _append(file: IO[bytes], row: np.ndarray) -> None:
    try:
        file.write(row.tobytes())
        file.flush()
    except OSError as error:
        raise InputError(
            f"Cannot copy the Dataset to {tempfile.gettempdir()}: {error.strerror}. "
            "Free some space, or set TMPDIR to another folder."
        ) from error
