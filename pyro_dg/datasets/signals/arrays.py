"""Signals that come as arrays: from Python, or in a .npz or .mat file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pyro_dg.console import log
from pyro_dg.datasets.array_names import as_names
from pyro_dg.datasets.arrays import as_floats, as_numpy
from pyro_dg.datasets.examples import Examples, names_of
from pyro_dg.datasets.labels.finding import roles_of_variables
from pyro_dg.datasets.reader import Collected
from pyro_dg.datasets.signals.lengths import mirrored_to, padded_or_loudest
from pyro_dg.datasets.signals.overlaps import with_overlaps_as_groups
from pyro_dg.datasets.signals.schema import SignalSchema
from pyro_dg.datasets.signals.windows import Stretch, cut
from pyro_dg.datasets.storage.listing import File
from pyro_dg.datasets.tables.array_files import load_variables
from pyro_dg.datasets.tables.columns import Columns, loose
from pyro_dg.datasets.tables.names import SPLITS, split_meanings, split_name
from pyro_dg.errors import InputError, listed

_MOST_PADDING = 50
_ARRAY_NAMES = ("x", "signals", "windows", "data", "features")


def as_signals(x: Any, first_row: int = 0) -> np.ndarray:
    """Checked inputs, as float32 [N, channels, time]."""
    x = as_numpy(x, "x")
    if x.ndim not in (2, 3) or not x.size or x.shape[-1] < 2:
        raise InputError(
            f"x has the shape {list(x.shape)}. Give one or more signals as [N, channels, time], "
            "with two or more time steps."
        )
    return as_floats(x[:, None] if x.ndim == 2 else x, first_row)


def of_one_length(x: Any) -> tuple[Any, np.ndarray | None]:
    """Recordings of different lengths, filled up to the longest, and their true lengths."""
    if not (isinstance(x, list | tuple) or getattr(x, "dtype", None) == np.dtype(object)):
        return x, None
    recordings: list[np.ndarray] = []
    for row, item in enumerate(x):
        try:
            recording = np.atleast_2d(as_numpy(item, "x"))
        except InputError:
            raise InputError(
                f"The channels of example {row} differ in length. Cut them to the shortest, or "
                "resample them to one rate."
            ) from None
        recordings.append(as_signals(recording[None], first_row=row)[0])
        if len(recording) != len(recordings[0]):
            raise InputError(
                f"Example {row} has {len(recording)} channels, but the first has "
                f"{len(recordings[0])}. Give all the same channels, each as [channels, time]."
            )
    lengths = np.array([recording.shape[1] for recording in recordings])
    if len(set(lengths)) < 2:
        return np.array(recordings), None
    if lengths.max() > _MOST_PADDING * lengths.mean():
        raise InputError(
            f"Example {lengths.argmax()} has {lengths.max():,} time steps, over {_MOST_PADDING} "
            "times the mean. Cut it into parts, and give these one group."
        )
    return np.stack([mirrored_to(recording, lengths.max()) for recording in recordings]), lengths


def collect_arrays(examples: Examples, name: str = "the data") -> Collected:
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
    return Collected(examples, name=name)


def fit_arrays(examples: Examples, draft: SignalSchema) -> SignalSchema:
    """With a `window_length`, each example is a recording, and is cut."""
    channels, steps = examples.shape
    if (length := draft.window_length) and length != steps:
        return draft.updated(window_step=draft.window_step or length // 2, shape=(channels, length))
    if examples.lengths is not None:
        log.info(
            "The recordings have %d to %d time steps, and each is continued to the longest by its "
            "mirror image. To cut them into windows, set window_length.",
            *(examples.lengths.min(), examples.lengths.max()),
        )
    return draft.updated(shape=examples.shape)


def at_length(examples: Examples, schema: SignalSchema) -> Examples:
    """A run that cut its recordings cuts these, and one that padded its sounds pads these."""
    channels, length = schema.shape
    differ = examples.lengths is not None
    if examples.shape[0] != channels or not (differ or examples.shape[1] != length):
        return examples
    if schema.window_step:
        return _cut_examples(examples, length, schema.window_step)
    if differ or schema.sample_rate:
        resize = padded_or_loudest if schema.sample_rate else mirrored_to
        return examples.with_inputs(np.stack([resize(x, length) for x in _unpadded(examples)]))
    return examples


def _unpadded(examples: Examples) -> list[np.ndarray]:
    """Each example at its true length."""
    store, lengths = examples.store, examples.lengths
    return [store[row, :, : None if lengths is None else lengths[row]] for row in examples.rows]


def _cut_examples(recordings: Examples, length: int, step: int) -> Examples:
    labels = names_of(recordings.y, recordings.classes)
    domains = names_of(recordings.d, recordings.domains)
    names = np.stack([recordings.paths, labels, domains, recordings.groups, recordings.splits], 1)
    stretches = [
        Stretch(samples, path, range(samples.shape[1]), label, domain, group or path, split)
        for samples, (path, label, domain, group, split) in zip(
            _unpadded(recordings), names.tolist(), strict=True
        )
    ]
    return replace(cut(stretches, length, step), features=recordings.features)


def read_array_files(files: Sequence[File], schema: SignalSchema) -> Examples:
    """Of several files, each is the domain or the split that its name says."""
    parts = [_read_file(file, schema, is_named=len(files) > 1) for file in files]
    for file, part in zip(files, parts, strict=True):
        if part.shape != parts[0].shape:
            raise InputError(
                f"{file.path} holds signals of the shape {list(part.shape)}, but {files[0].path} "
                f"has {list(parts[0].shape)}. Give all one number of channels and time steps."
            )
    return Examples.joined(parts) if len(parts) > 1 else parts[0]


def _read_file(file: File, schema: SignalSchema, *, is_named: bool) -> Examples:
    if file.entry:
        raise InputError(f"{file.path} lies in a zip. Unpack it, and give the file or its folder.")
    variables = load_variables(Path(file.path))
    arrays, columns = list(variables.values()), Columns(file.path, list(variables), schema)
    roles = roles_of_variables(columns, arrays)
    if "label" not in roles and not schema.has_optional_roles:
        raise columns.missing("label")
    try:
        x = as_signals(arrays[_signals_index(columns, arrays, set(roles.values()))])
        cells = {
            role: as_names(arrays[index].ravel(), columns.names[index], len(x), role == "label")
            for role, index in roles.items()
        }
    except InputError as error:
        raise InputError(f"In {file.path}: {error}") from error
    if is_named:
        stem = file.name.rpartition(".")[0]
        cells.setdefault("split" if stem.casefold() in SPLITS else "domain", [stem] * len(x))
    splits = (None if schema.has_optional_roles else cells.get("split")) or [""] * len(x)
    meanings = split_meanings(splits, schema, file.path)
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
