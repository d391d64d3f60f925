"""What the readers of inputs for prediction share. Each kind of input has one."""

from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from pyro_dg.datasets.examples import Examples, Shape
from pyro_dg.datasets.paths import existing
from pyro_dg.datasets.storage.listing import File
from pyro_dg.datasets.tables.names import Spelling
from pyro_dg.errors import InputError

_KINDS = {1: "vector", 2: "signal", 3: "image"}
CHUNK = 256
"""How many inputs are read at a time."""


def as_paths(inputs: Any) -> list[Path] | None:
    """None unless `inputs` is one or more paths."""
    items = inputs if isinstance(inputs, list | tuple) else [inputs]
    if items and all(isinstance(item, str | PathLike) for item in items):
        return [existing(item) for item in items]
    return None


def starts_of_chunks(array: np.ndarray) -> range:
    if not array.ndim or not array.shape[0]:
        raise InputError("There is nothing to predict. Give paths, PIL images or an array.")
    return range(0, array.shape[0], CHUNK)


def named_by_position(x: np.ndarray, start: int) -> Examples:
    return Examples.from_names(
        x, _KINDS[x.ndim - 1], paths=[str(start + row) for row in range(len(x))]
    )


def other_inputs(found: Shape, expected: Shape, source: str) -> InputError:
    had, has = (
        {
            "vector": f"vectors of {shape[0]} features",
            "signal": f"signals of the shape {list(shape)}, as [channels, time]",
            "image": "images",
        }[_KINDS[len(shape)]]
        for shape in (expected, found)
    )
    return InputError(f"This run reads {had}, but {source} holds {has}. Give it {had}.")


def named_by_folders(
    files: Sequence[File], classes: Sequence[str], site: str = ""
) -> Iterator[tuple[str, str]]:
    """Each file's label and domain, or "".

    Folders are labels where one of them, or of their siblings, is named like one of `classes`.
    The folder above a label is the domain; `site` stands for the folder that was listed.
    """
    known = {name.casefold() for name in classes}
    parents = {
        folders[:level]
        for folders in {file.folders for file in files}
        for level, name in enumerate(folders)
        if name.strip().casefold() in known
    }
    domain = Spelling()
    for file in files:
        folders = file.folders
        if levels := [level for level in range(len(folders)) if folders[:level] in parents]:
            level = levels[-1]
            yield folders[level].strip(), domain([folders[level - 1]])[0] if level else site
        else:
            yield "", ""
