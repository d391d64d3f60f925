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
from pyro_dg.datasets.signals import axes, offsets
from pyro_dg.datasets.signals.lengths import in_clips, mirrored_to, padded_or_loudest
from pyro_dg.datasets.signals.overlaps import with_overlaps_as_groups
from pyro_dg.datasets.signals.schema import SignalSchema
from pyro_dg.datasets.signals.windows import Stretch, cut, flags_or_none
from pyro_dg.datasets.storage.listing import File
from pyro_dg.datasets.tables.array_files import load_variables
from pyro_dg.datasets.tables.columns import Columns, loose
from pyro_dg.datasets.tables.names import SPLITS, split_meanings, split_name
from pyro_dg.errors import InputError, listed

TOO_LONG = "too long"

_MOST_PADDING = 50
_ARRAY_NAMES = ("x", "signals", "windows", "data", "features")


def as_signals(x: Any, first_row: int = 0) -> np.ndarray:
    """Checked inputs, as [N, channels, time]. They are float32, unless they need offsets."""
    x = as_numpy(x, "x")
    if x.ndim == 3 and x.shape[2] == 1:  # a single step is no signal, so this is one channel
        x = x.transpose(0, 2, 1)
    if x.ndim not in (2, 3) or not x.size or x.shape[-1] < 2:
        raise InputError(
            f"x has the shape {list(x.shape)}. Give one or more signals as [N, channels, time], "
            "with two or more time steps."
        )
    x = x[:, None] if x.ndim == 2 else x
    rounded = as_floats(x, first_row)
    by_channel = x if x.shape[1] <= x.shape[2] else x.transpose(0, 2, 1)
    return x.astype(np.float64, copy=False) if offsets.of_signals(by_channel) else rounded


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
    if len(set(map(len, recordings))) > 1 == len({each.shape[1] for each in recordings}):
        steps = np.median(list(map(len, recordings)))
        if steps > recordings[0].shape[1]:  # the axis whose length varies is the time
            recordings = [recording.T for recording in recordings]
    for row, recording in enumerate(recordings):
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


def collect_arrays(examples: Examples, schema: SignalSchema, name: str = "the data") -> Collected:
    channels_last = axes.has_channels_last(examples, schema)
    if channels_last and schema.channels_last is None:
        log.info("The signals are read as %d time steps of %d channels.", *examples.shape)
    examples = axes.oriented(examples, channels_last)
    examples = with_overlaps_as_groups(examples, schema)
    if (examples.groups == "").all():
        log.info("The signals have no groups. If several come from one recording, give groups.")
    return Collected(examples, name=name, settled={"channels_last": channels_last})


def fit_arrays(examples: Examples, draft: SignalSchema) -> SignalSchema:
    """With a `window_length`, each example is a recording, and is cut."""
    channels, steps = examples.shape
    draft = draft.updated(sound_channels=channels, needs_channels=channels > 1)
    draft = draft.updated(offsets=offsets.of_signals(examples.store))
    if (length := draft.window_length) and length != steps:
        return draft.updated(window_step=draft.window_step or length // 2, shape=(channels, length))
    clip = draft.clip_seconds or (steps / draft.sample_rate if draft.sample_rate else None)
    lengths_vary = examples.lengths is not None
    return draft.updated(shape=examples.shape, lengths_vary=lengths_vary, clip_seconds=clip)


def without_offsets(examples: Examples, schema: SignalSchema) -> Examples:
    own = schema.offsets if examples.shape[0] == schema.shape[0] else ()
    if own or examples.store.dtype != np.float32:
        return replace(examples, store=offsets.without(own, examples.store))
    return examples


def at_length(examples: Examples, schema: SignalSchema) -> Examples:
    """A run that cut its recordings cuts these, and one that padded its sounds pads these."""
    channels, length = schema.shape
    are_sounds = schema.is_of_sound_files
    if examples.shape == schema.shape and examples.lengths is None:
        return examples
    if not (are_sounds or examples.shape[0] == channels):
        return examples
    if not (schema.takes_any_length or examples.lengths is not None):
        return examples
    recordings = _unpadded(examples)
    if examples.shape[0] != channels:
        recordings = list(map(schema.with_own_channels, recordings))
    if schema.window_step:
        return _cut_examples(examples, recordings, length, schema.window_step)
    if are_sounds:
        return _in_clips(examples, recordings, schema)
    resize = padded_or_loudest if schema.sample_rate else mirrored_to
    flags = flags_or_none([TOO_LONG * (x.shape[1] >= 2 * length) for x in recordings])
    resized = examples.with_inputs(np.stack([resize(x, length) for x in recordings]))
    return replace(resized, flags=flags)


def _in_clips(examples: Examples, sounds: list[np.ndarray], schema: SignalSchema) -> Examples:
    by_sound = [
        in_clips(sound, schema, name, sound.shape[1])
        for sound, name in zip(sounds, examples.paths.tolist(), strict=True)
    ]
    counts, clips = list(map(len, by_sound)), [clip for own in by_sound for clip in own]
    inputs, names = map(np.array, zip(*clips, strict=True))
    if len(clips) > len(sounds):
        groups = np.where(examples.groups == "", examples.paths, examples.groups)
        examples = replace(examples, groups=groups).take(np.arange(len(sounds)).repeat(counts))
    return replace(examples.with_inputs(inputs), paths=names)


def _unpadded(examples: Examples) -> list[np.ndarray]:
    """Each example at its true length."""
    store, lengths = examples.store, examples.lengths
    return [store[row, :, : None if lengths is None else lengths[row]] for row in examples.rows]


def _cut_examples(
    recordings: Examples, unpadded: list[np.ndarray], length: int, step: int
) -> Examples:
    labels = names_of(recordings.y, recordings.classes)
    domains = names_of(recordings.d, recordings.domains)
    names = np.stack([recordings.paths, labels, domains, recordings.groups, recordings.splits], 1)
    stretches = [
        Stretch(samples, path, range(samples.shape[1]), label, domain, group or path, split)
        for samples, (path, label, domain, group, split) in zip(
            unpadded, names.tolist(), strict=True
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
        if index not in taken | columns.ignored and array.ndim > 1 and max(array.shape[1:]) > 1
    ]
    found = [index for index in found if loose(columns.names[index]) in _ARRAY_NAMES] or found
    if len(found) != 1:
        shapes = (f"{name} {a.shape}" for name, a in zip(columns.names, arrays, strict=True))
        raise InputError(
            f"One array must hold the signals, but there are: {listed(shapes) or 'none'}. "
            "Save them as 'x', in the shape [N, channels, time]."
        )
    return found[0]
