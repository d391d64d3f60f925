"""Bringing examples and torch Datasets to the size, channels and window that the settings ask."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from pyro_dg.console import track
from pyro_dg.datasets.arrays import as_numpy, as_signals, as_store, from_arrays
from pyro_dg.datasets.dataset import Dataset
from pyro_dg.datasets.examples import Examples, kind_name
from pyro_dg.datasets.images import pixels
from pyro_dg.datasets.settings import LARGEST_SIDE, SMALLEST_SIDE, DataSettings
from pyro_dg.datasets.signals.arrays import read_signals
from pyro_dg.errors import InputError


def read_examples(examples: Examples, settings: DataSettings) -> Dataset:
    """Images keep their shape, square or not, unless the settings give another."""
    if examples.kind == "signal" or settings.reads_signals:
        return read_signals(examples, settings)
    if examples.kind == "vector":
        return Dataset(examples, settings)
    shape = _wanted_shape(examples.shape, settings)
    store = pixels.reshaped(examples.store, shape, settings.window)
    return _dataset(replace(examples, store=store), settings)


def read_torch_dataset(source: Any, settings: DataSettings) -> Dataset:
    """Read each item once, into a temporary file, since the whole may not fit in memory."""
    labels, domains = [], []
    shape: tuple[int, ...] = ()
    with tempfile.TemporaryFile() as file:
        for index, item in enumerate(_items(source)):
            if not isinstance(item, tuple | list) or len(item) not in (2, 3):
                raise InputError(
                    f"Item {index} of the Dataset is not (x, y) or (x, y, domain). "
                    "Make __getitem__ return one of these."
                )
            x, label, domain = (*item, None)[:3]
            row = _row(x, index, shape, settings)
            shape = row.shape
            try:
                file.write(row.tobytes())
                file.flush()
            except OSError as error:
                raise InputError(
                    f"Cannot copy the Dataset to {tempfile.gettempdir()}: {error.strerror}. "
                    "Free some space, or set TMPDIR to another folder."
                ) from error
            labels.append(label)
            domains.append(domain)
        if not labels:
            raise InputError("The Dataset is empty. Give one with examples.")
        store: np.ndarray = np.memmap(file, row.dtype, "r", shape=(len(labels), *shape))
    if settings.reads_signals:
        return read_signals(
            from_arrays(store, _named(labels, source), domains, kind="signal"), settings
        )
    if kind_name(shape) == "vector":
        return read_examples(from_arrays(store, _named(labels, source), domains), settings)
    if isinstance(x, Image.Image) and not settings.channels:
        is_coloured = any(pixels.has_colour(image.transpose(1, 2, 0)) for image in store)
        store = store if is_coloured else store[:, :1]
    return _dataset(from_arrays(store, _named(labels, source), domains), settings)


def _items(source: Any) -> Iterator[Any]:
    from torch.utils.data import IterableDataset

    if isinstance(source, IterableDataset):
        return iter(source)
    return (source[index] for index in track(range(len(source)), "Reading the Dataset"))


def _row(x: Any, index: int, shape: tuple[int, ...], settings: DataSettings) -> np.ndarray:
    """One item in store form. The first, for which `shape` is empty, sets the shape."""
    if isinstance(x, Image.Image):
        if pixels.is_deep(x.mode) and not settings.window:
            raise InputError(
                f"Item {index} of the Dataset has over 8 bits a pixel. Say which values are black "
                "and white, as in window=(0, 4095) for 12-bit scans."
            )
        side = settings.image_size or pixels.default_side({x.size})
        shape = shape or (settings.channels or 3, side, side)
        if kind_name(shape) == "image":
            return pixels.to_pixels(pixels.as_picture(x), shape, settings.window)
    rows = (as_signals if settings.reads_signals else as_store)(
        as_numpy(x, "x")[None], first_row=index
    )
    if kind_name(rows.shape[1:]) == "image":
        rows = pixels.reshaped(rows, _wanted_shape(rows.shape[1:], settings), settings.window)
    if shape and rows.shape[1:] != shape:
        raise InputError(
            f"Item {index} of the Dataset has the shape {list(rows.shape[1:])}, but the first has "
            f"{list(shape)}. Give all one shape; for images, set image_size and channels."
        )
    return rows[0]


def _named(labels: list[Any], source: Any) -> list[Any]:
    """torchvision's data sets number their labels, and keep the names in `classes`."""
    names = getattr(source, "classes", ())
    if all(isinstance(label, int) and 0 <= label < len(names) for label in labels):
        return [names[label] for label in labels]
    return labels


def _wanted_shape(shape: tuple[int, ...], settings: DataSettings) -> tuple[int, ...]:
    channels, height, width = shape
    side = settings.image_size
    return settings.channels or channels, side or height, side or width


def _dataset(examples: Examples, settings: DataSettings) -> Dataset:
    channels, height, width = examples.shape
    side = height if height == width and SMALLEST_SIDE <= height <= LARGEST_SIDE else None
    return Dataset(examples, settings.model_copy(update={"image_size": side, "channels": channels}))
