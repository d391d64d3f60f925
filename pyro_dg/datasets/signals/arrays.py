"""Signals that come as arrays: from Python, or in a .npz or .mat file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pyro_dg.console import log
from pyro_dg.datasets.arrays import as_names, as_signals
from pyro_dg.datasets.dataset import Dataset
from pyro_dg.datasets.examples import Examples, names_of
from pyro_dg.datasets.settings import DataSettings
from pyro_dg.datasets.signals.overlaps import with_overlaps_as_groups
from pyro_dg.datasets.signals.windows import Stretch, cut
from pyro_dg.datasets.storage.listing import File
from pyro_dg.datasets.tables.array_files import load_variables
from pyro_dg.datasets.tables.columns import Columns, loose
from pyro_dg.datasets.tables.names import SPLITS, split_meanings, split_name
from pyro_dg.errors import InputError, listed

_ARRAY_NAMES = ("x", "signals", "windows", "data", "features")


def read_signals(examples: Examples, settings: DataSettings) -> Dataset:
    """With a `window_length`, each example is a recording, and is cut."""
    if examples.kind == "image":
        raise InputError(
            'These examples were made as images. Give kind="signal" to from_arrays itself.'
        )
    if examples.kind == "vector":
        examples = replace(
            examples.with_inputs(as_signals(examples.inputs()), "signal"), features=()
        )
    channels, steps = examples.shape
    if channels > steps:
        log.warning(
            "The signals were read as %d channels of %d time steps. If they are [N, time, "
            "channels], give x.transpose(0, 2, 1).",
            *(channels, steps),
        )
    examples = with_overlaps_as_groups(examples)
    if (examples.groups == "").all():
        log.info(
            "The signals have no groups. If several are windows of one recording, name it in "
            "groups, or validation will flatter the model."
        )
    used: dict[str, object] = {"kind": "signal"}
    if (length := settings.window_length) and length != examples.shape[1]:
        step = used["window_step"] = settings.window_step or length // 2
        examples = cut_examples(examples, length, step)
    elif examples.lengths is not None:
        log.info(
            "The recordings have %d to %d time steps, and each is continued to the longest by its "
            "mirror image. To cut them into windows, set window_length.",
            *(examples.lengths.min(), examples.lengths.max()),
        )
    return Dataset(examples, settings.model_copy(update=used))


def unfilled(examples: Examples) -> list[np.ndarray]:
    """Each example at its true length."""
    store, lengths = examples.store, examples.lengths
    return [store[row, :, : None if lengths is None else lengths[row]] for row in examples.rows]


def cut_examples(recordings: Examples, length: int, step: int) -> Examples:
    labels = names_of(recordings.y, recordings.classes)
    domains = names_of(recordings.d, recordings.domains)
    names = np.stack([recordings.paths, labels, domains, recordings.groups, recordings.splits], 1)
    stretches = [
        Stretch(samples, path, range(samples.shape[1]), label, domain, group or path, split)
        for samples, (path, label, domain, group, split) in zip(
            unfilled(recordings), names.tolist(), strict=True
        )
    ]
    return replace(cut(stretches, length, step), features=recordings.features)


def read_array_files(files: Sequence[File], settings: DataSettings, *, strict: bool) -> Examples:
    """Of several files, each is the domain or the split that its name says."""
    parts = [_read_file(file, settings, strict, is_named=len(files) > 1) for file in files]
    for file, part in zip(files, parts, strict=True):
        if part.shape != parts[0].shape:
            raise InputError(
                f"{file.path} holds signals of the shape {list(part.shape)}, but {files[0].path} "
                f"has {list(parts[0].shape)}. Give all one number of channels and time steps."
            )
    return Examples.joined(parts) if len(parts) > 1 else parts[0]


def _read_file(file: File, settings: DataSettings, strict: bool, *, is_named: bool) -> Examples:
    if file.entry:
        raise InputError(f"{file.path} lies in a zip. Unpack it, and give the file or its folder.")
    variables = load_variables(Path(file.path))
    arrays, columns = list(variables.values()), Columns(file.path, list(variables), settings)
    roles = columns.roles(strict=strict, has_coordinates=False)
    if strict and "label" not in roles:
        raise columns.missing("label")
    try:
        x = as_signals(arrays[_signals_index(columns, arrays, set(roles.values()))])
        cells = {
            role: as_names(arrays[index].ravel(), columns.names[index], len(x))
            for role, index in roles.items()
        }
    except InputError as error:
        raise InputError(f"In {file.path}: {error}") from error
    if is_named:
        stem = file.name.rpartition(".")[0]
        cells.setdefault("split" if stem.casefold() in SPLITS else "domain", [stem] * len(x))
    splits = (cells.get("split") if strict else None) or [""] * len(x)
    meanings = split_meanings(splits, settings, file.path)
    return Examples.from_names(
        x,
        "signal",
        labels=cells.get("label"),
        domains=cells.get("domain"),
        paths=cells.get("path") or [f"{file.name}#{row + 1}" for row in range(len(x))],
        groups=cells.get("group"),
        splits=[split_name(cell, file.path, meanings) for cell in splits],
    )


def _signals_index(columns: Columns, arrays: list[np.ndarray], taken: set[int]) -> int:
    found = [
        index
        for index, array in enumerate(arrays)
        if index not in taken | columns.ignored and array.ndim > 1 and array.shape[-1] > 1
    ]
    found = [index for index in found if loose(columns.names[index]) in _ARRAY_NAMES] or found
    if len(found) != 1:
        shapes = (f"{name} {a.shape}" for name, a in zip(columns.names, arrays, strict=True))
        raise InputError(
            f"One array must hold the signals, but there are: {listed(shapes) or 'none'}. "
            "Save them as 'x', in the shape [N, channels, time]."
        )
    return found[0]
