"""Reading new inputs for prediction, just as the training data was read."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from pyro_dg.datasets import tables
from pyro_dg.datasets.arrays import as_numpy, as_store
from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.images import pixels
from pyro_dg.datasets.images.decoding import keep_images
from pyro_dg.datasets.images.layouts import without_second_copies
from pyro_dg.datasets.images.reading import (
    decode_into,
    unreadable_error,
    warn_of_poor_window,
    warn_of_skipped,
)
from pyro_dg.datasets.paths import existing, is_table
from pyro_dg.datasets.settings import DataSettings
from pyro_dg.datasets.storage.listing import File, Skipped, list_files
from pyro_dg.errors import InputError, listed

Chunks = Iterator[tuple[list[str], np.ndarray]]


def read_inputs(
    inputs: Any, settings: DataSettings, shape: Sequence[int], chunk: int = 256
) -> Chunks:
    """Yield names and inputs in store form, at most `chunk` at a time.

    `inputs` is one or more paths (images, folders, zips, manifests, feature tables), one or more
    PIL images, or an array. `settings` are those that `load_data` resolved, and `shape` is that of
    one input. An input without a path is named by its position.
    """
    shape = tuple(shape)
    if isinstance(inputs, str | PathLike | Image.Image):
        inputs = [inputs]
    elif isinstance(inputs, Iterator):
        inputs = list(inputs)
    items = inputs if isinstance(inputs, list | tuple) else ()
    if items and all(isinstance(item, str | PathLike) for item in items):
        paths = [existing(item) for item in items]
        read = _from_image_paths if len(shape) == 3 else _from_tables
        return read(paths, settings, shape, chunk)
    if items and len(shape) == 3 and all(isinstance(item, Image.Image) for item in items):
        return _from_pil(items, settings, shape, chunk)
    return _from_array(inputs, settings, shape, chunk)


def in_training_order(examples: Examples, settings: DataSettings) -> Examples:
    """Match the columns by name, if the examples name all those that were trained on."""
    names, wanted = examples.features, settings.feature_columns
    if not wanted or names == wanted or not set(wanted) <= set(names):
        return examples
    places = {name: place for place, name in enumerate(names)}
    store = examples.store[:, [places[name] for name in wanted]]
    return replace(examples, store=store, features=wanted)


def _from_image_paths(
    paths: list[Path], settings: DataSettings, shape: tuple[int, ...], chunk: int
) -> Chunks:
    files = [file for path in paths for file in _image_files(path, settings)]
    broken: list[Skipped] = []
    peaks = np.full(len(files), np.nan)
    for start in range(0, len(files), chunk):
        part = files[start : start + chunk]
        x = np.empty((len(part), *shape), np.uint8)
        failed = decode_into(x, part, settings.window, peaks=peaks[start : start + chunk])
        broken += failed.values()
        if failed and (not settings.skip_unreadable or len(broken) == len(files)):
            raise unreadable_error(broken)
        if rows := [row for row in range(len(part)) if row not in failed]:
            yield [part[row].path for row in rows], x[rows]
    if broken:
        warn_of_skipped(broken)
    warn_of_poor_window(files, peaks, settings.window)


def _image_files(path: Path, settings: DataSettings) -> list[File]:
    if is_table(path):
        if not tables.is_manifest(path, settings):
            raise InputError(
                f"This run reads images, but {path} does not list any. "
                "Give image files, or a manifest with a column named path."
            )
        return [File.at(row.path) for row in tables.read_manifest(path, settings, labelled=False)]
    if not path.is_dir() and path.suffix.lower() != ".zip":
        return [File.at(path)]
    if images := without_second_copies(keep_images(list_files(path, []), []), []):
        return images
    raise InputError(f"{path} holds no images. Give PNG, JPEG or TIFF files, or their folder.")


def _from_tables(
    paths: list[Path], settings: DataSettings, shape: tuple[int, ...], chunk: int
) -> Chunks:
    for path in paths:
        if not any(map(is_table, path.iterdir() if path.is_dir() else [path])):
            fault = "holds no table" if path.is_dir() else "is not a table"
            raise InputError(
                f"This run reads feature vectors, but {path} {fault}. "
                "Give a .csv, .tsv, .npz or .mat file."
            )
        examples = tables.read_features(path, settings, labelled=False)
        _check_kind(examples.shape, shape, str(path))
        for start in range(0, len(examples), chunk):
            part = slice(start, start + chunk)
            yield examples.paths[part].tolist(), examples.inputs(part)


def _from_pil(
    images: Sequence[Image.Image], settings: DataSettings, shape: tuple[int, ...], chunk: int
) -> Chunks:
    for start in range(0, len(images), chunk):
        pictures = map(pixels.as_picture, images[start : start + chunk])
        x = np.stack([pixels.to_pixels(picture, shape, settings.window) for picture in pictures])
        yield _positions(start, x), x


def _from_array(inputs: Any, settings: DataSettings, shape: tuple[int, ...], chunk: int) -> Chunks:
    if settings.feature_columns and hasattr(inputs, "columns"):
        if absent := [name for name in settings.feature_columns if name not in inputs.columns]:
            raise InputError(f"The table lacks the columns {listed(absent)}. Add them.")
        inputs = inputs[list(settings.feature_columns)]
    array = as_numpy(inputs, "the inputs")
    if _is_one_input(array, shape):
        array = array[None]
    if not array.ndim or not len(array):
        raise InputError("There is nothing to predict. Give paths, PIL images or an array.")
    for start in range(0, len(array), chunk):
        x = as_store(array[start : start + chunk], first_row=start)
        _check_kind(x.shape[1:], shape, "the array")
        x = pixels.reshaped(x, shape, settings.window) if len(shape) == 3 else x
        yield _positions(start, x), np.array(x, order="C")


def _is_one_input(array: np.ndarray, shape: tuple[int, ...]) -> bool:
    if len(shape) == 1 or array.ndim != 3:
        return array.shape in (shape, shape[1:]) and array.ndim > 0
    if shape[0] == 1 and array.shape[1:] == shape[1:]:
        return False  # A stack of grey images.
    return array.shape[0] in (1, 3) or array.shape[2] in (1, 3)


def _check_kind(found: tuple[int, ...], shape: tuple[int, ...], source: str) -> None:
    if len(found) != len(shape) or (len(shape) == 1 and found != shape):
        had, has = (
            "images" if len(kind) == 3 else f"vectors of {kind[0]} features"
            for kind in (shape, found)
        )
        raise InputError(f"This run reads {had}, but {source} holds {has}. Give it {had}.")


def _positions(start: int, x: np.ndarray) -> list[str]:
    return [str(start + row) for row in range(len(x))]
