"""Bringing examples and torch Datasets to the size, channels and window that the settings ask."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePath
from typing import IO, TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from pyro_dg.console import log, track
from pyro_dg.datasets.arrays import as_names, as_numpy, as_signals, as_store, from_arrays
from pyro_dg.datasets.dataset import Dataset
from pyro_dg.datasets.examples import Examples, Shape
from pyro_dg.datasets.images import pixels
from pyro_dg.datasets.images.masks import find_masks
from pyro_dg.datasets.settings import LARGEST_SIDE, SMALLEST_SIDE, DataSettings
from pyro_dg.datasets.signals.arrays import read_signals
from pyro_dg.datasets.storage.listing import File
from pyro_dg.errors import InputError

if TYPE_CHECKING:
    from pyro_dg.datasets.torch_names import Origin

_FILES_OPENED = 16


def read_examples(examples: Examples, settings: DataSettings) -> Dataset:
    """Images keep their shape, square or not, unless the settings give another."""
    if examples.kind == "signal" or settings.reads_signals:
        return read_signals(examples, settings)
    if examples.kind == "vector":
        return Dataset(examples, settings)
    shape = _wanted_shape(examples.shape, settings)
    store = pixels.reshaped(examples.store, shape, settings.window)
    return _dataset(replace(examples, store=store), settings)


def is_torch_dataset(source: Any) -> bool:
    import torch.utils.data

    return isinstance(source, torch.utils.data.Dataset)


def read_torch_dataset(source: Any, settings: DataSettings) -> Dataset:
    examples, holds_pil = _copied(source, settings, (), needs_labels=True)
    if examples.kind != "image":
        return read_examples(examples, settings)
    if holds_pil and not settings.channels:
        store = examples.store
        is_coloured = any(pixels.has_colour(image.transpose(1, 2, 0)) for image in store)
        examples = replace(examples, store=store if is_coloured else store[:, :1])
    return _dataset(examples, settings)


def new_torch_inputs(source: Any, settings: DataSettings, shape: Shape) -> Examples:
    """For a run whose inputs have this shape. Items need no label, and images get its window."""
    return _copied(source, settings, shape if len(shape) == 3 else ())[0]


def _copied(
    source: Any, settings: DataSettings, image_shape: Shape, *, needs_labels: bool = False
) -> tuple[Examples, bool]:
    """Read each item once, into a temporary file, since the whole may not fit in memory.

    Also tells whether the inputs were PIL images.
    """
    import torch

    from pyro_dg.datasets import torch_names
    from pyro_dg.devices import seeded

    labels: list[Any] = []
    origins: list[torch_names.Origin] = []
    domains, shape = [], image_shape
    # Seeded, since its transforms may be random.
    with tempfile.TemporaryFile() as file, seeded(torch.device("cpu"), 0):
        for part in torch_names.chained(source):
            for item in _items(part):
                x, label, domain = _fields(item, len(labels), needs_labels)
                row = _row(x, len(labels), shape, settings, is_fixed=bool(image_shape))
                shape = row.shape
                _append(file, row)
                labels.append(label)
                domains.append(domain)
            origins += torch_names.origins_of(part, len(labels) - len(origins))
        if not labels:
            raise InputError("The Dataset is empty. Give one with examples.")
        store: np.ndarray = np.memmap(file, row.dtype, "r", shape=(len(labels), *shape))
    numbers = as_names(labels, "y", len(labels)) or []
    _warn_of_files([origin.held or origin for origin in origins])
    is_first_way = settings.reader_version == 1
    if numbers and not is_first_way:
        origins = torch_names.corrected(numbers, origins)
    names = _by_own_classes(labels, source) if is_first_way else torch_names.named(numbers, origins)
    examples = from_arrays(store, names, domains, kind="signal" if store.ndim == 3 else None)
    if all(origin.path for origin in origins) and not torch_names.were_changed(numbers, origins):
        examples = replace(examples, paths=np.array([origin.path for origin in origins]))
    return examples, isinstance(x, Image.Image)


def _warn_of_files(origins: list["Origin"]) -> None:
    """An ImageFolder makes none of the checks that a folder gets."""
    cut = [origin.path for origin in origins if origin.is_cut_to_bytes]
    if deep := next(filter(_is_deep, cut[:: len(cut) // _FILES_OPENED + 1]), None):
        log.warning(
            "%s has over 8 bits a pixel, and torchvision's loader turns all values above 255 "
            "white. Give the folder itself instead of an ImageFolder.",
            deep,
        )
    files = [File(origin.path, PurePath(origin.path).parts) for origin in origins if origin.path]
    if masks := find_masks(files):
        log.warning(
            "%d of the Dataset's %d images look like masks of the others, such as %s, but count "
            "as examples. Give the folder itself instead of an ImageFolder, to leave them out.",
            *(len(masks), len(files), min(mask.path for mask in masks)),
        )


def _is_deep(path: str) -> bool:
    with suppress(OSError), Image.open(path) as image:
        return pixels.is_deep(image.mode)
    return False


def _items(source: Any) -> Iterator[Any]:
    from torch.utils.data import IterableDataset

    if isinstance(source, IterableDataset):
        return iter(source)
    return (source[index] for index in track(range(len(source)), "Reading the Dataset"))


def _fields(item: Any, index: int, needs_labels: bool) -> tuple[Any, ...]:
    """The input, label and domain."""
    fields = item if isinstance(item, tuple | list) else (item,)
    if isinstance(item, Mapping) or not 1 + needs_labels <= len(fields) <= 3:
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


def _row(x: Any, index: int, shape: Shape, settings: DataSettings, *, is_fixed: bool) -> np.ndarray:
    """One item in store form. The first, for which `shape` is empty, sets the shape."""
    if isinstance(x, Image.Image):
        if pixels.is_deep(x.mode) and not settings.window:
            raise InputError(
                f"Item {index} of the Dataset has over 8 bits a pixel. Say which values are black "
                "and white, as in window=(0, 4095) for 12-bit scans."
            )
        side = settings.image_size or pixels.default_side({x.size})
        shape = shape or (settings.channels or 3, side, side)
        if len(shape) == 3:
            return pixels.to_pixels(pixels.as_picture(x), shape, settings.window)
    rows = (as_signals if settings.reads_signals else as_store)(
        as_numpy(x, "x")[None], first_row=index
    )
    if rows.ndim == 4:
        wanted = shape if is_fixed else _wanted_shape(rows.shape[1:], settings)
        rows = pixels.reshaped(rows, wanted, settings.window)
    elif is_fixed:
        raise InputError("This run reads images, but the Dataset holds none. Give it images.")
    if shape and rows.shape[1:] != shape:
        raise InputError(
            f"Item {index} of the Dataset has the shape {list(rows.shape[1:])}, but the first has "
            f"{list(shape)}. Give all one shape; for images, set image_size and channels."
        )
    return rows[0]


def _by_own_classes(labels: list[Any], source: Any) -> list[Any]:
    """How the first reader named labels: by the outermost Dataset alone."""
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
