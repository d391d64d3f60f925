"""From labelled sound files to examples of one rate and one length."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from pyro_dg.console import track
from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.layouts.manifest import first_file, is_manifest
from pyro_dg.datasets.layouts.records import (
    Record,
    Unreadable,
    as_examples,
    unreadable_error,
    warn_of_skipped,
)
from pyro_dg.datasets.reader import CHUNK, Collected
from pyro_dg.datasets.signals.lengths import in_clips, padded_or_loudest
from pyro_dg.datasets.signals.schema import SignalSchema
from pyro_dg.datasets.signals.sound_files import Sound, decode
from pyro_dg.datasets.signals.windows import Stretch, cut, flags_or_none
from pyro_dg.datasets.storage.listing import File, Skipped
from pyro_dg.datasets.storage.suffixes import SOUND_SUFFIXES
from pyro_dg.datasets.tables.files import TableSource
from pyro_dg.datasets.tables.formats import ARRAY_SUFFIXES
from pyro_dg.errors import InputError

_CLIPS_IN_A_CHUNK = 64
_MOST_CLIPS = 16
"""Of one file in a data set, where a long sound must not outweigh all the short ones."""

_Decoded = Iterable[tuple[Record, Sound]]
_Clip = tuple[np.ndarray, str, Record, str]
"""The samples, the name, the file and the flag."""


def keep_sounds(files: list[File], skipped: list[Skipped]) -> list[File]:
    skipped += [Skipped(f.path, "not a sound") for f in files if f.suffix not in SOUND_SUFFIXES]
    return [file for file in files if file.suffix in SOUND_SUFFIXES]


def lists_sounds(source: TableSource, schema: SignalSchema) -> bool:
    """Whether a table is a manifest of sound files."""
    is_array = isinstance(source, Path) and source.suffix.lower() in ARRAY_SUFFIXES
    if is_array or schema.feature_columns or not is_manifest(source, schema):
        return False
    file = first_file(source, schema)
    return file is not None and file.suffix.lower() in SOUND_SUFFIXES


class Sounds(Collected):
    """Its items are records."""


def as_sounds(collected: Collected, schema: SignalSchema) -> Sounds:
    records = list(map(_as_group, collected.items)) if schema.window_step else collected.items
    return Sounds(**vars(replace(collected, items=records)))


def decode_all(sounds: Sounds, schema: SignalSchema) -> Examples:
    decoded = _decoded(track(sounds.items, "Reading sounds"), schema, sounds.skipped)
    if schema.window_step:
        return _windows(decoded, schema)
    return _examples(_clips(decoded, schema, _MOST_CLIPS), schema)


def decode_in_chunks(records: list[Record], schema: SignalSchema) -> Iterator[Examples]:
    """Each file is a group, unless it has one, so that the rows of a long one can be pooled."""
    grouped = (record._replace(group=record.group or record.file.path) for record in records)
    decoded = _decoded(grouped, schema, [])
    if schema.window_step:
        for each in decoded:
            yield from _windows([each], schema).in_chunks(CHUNK)
        return
    clips = _clips(decoded, schema)
    while chunk := _examples(islice(clips, _CLIPS_IN_A_CHUNK), schema):
        yield chunk


def _as_group(record: Record) -> Record:
    """A file that gives several examples is a group, unless it has one.

    Not by its path: a run must find the same groups in moved data.
    """
    name = "/".join(filter(None, (record.domain, record.label, record.file.name)))
    return record._replace(group=record.group or name)


def _decoded(records: Iterable[Record], schema: SignalSchema, skipped: list[Skipped]) -> _Decoded:
    """The files that are whole. After the last, it names the others."""
    if not schema.sample_rate:
        raise InputError(
            "The inputs are sounds, but this run knows no sampling rate to read them at. "
            "Give that of its training data with --set sample_rate=RATE."
        )
    if schema.shape[0] not in (schema.sound_channels, 2 * schema.sound_channels - 1):
        raise InputError(
            f"The inputs are sounds, but this run reads signals of {schema.shape[0]} channels. "
            "Give them in the form of its training data."
        )
    broken, has_any = [], False
    for record in records:
        try:
            yield record, decode(record.file, schema.sample_rate, schema)
            has_any = True
        except Unreadable as error:
            broken.append(Skipped(record.file.path, str(error)))
    if broken and not (has_any and schema.skip_unreadable):
        raise unreadable_error(broken, "sound")
    if broken:
        warn_of_skipped(broken, "sound")
    skipped += broken


def _windows(decoded: _Decoded, schema: SignalSchema) -> Examples:
    length = schema.shape[1]
    stretches = []
    for (file, label, domain, group, split), (samples, frames, flag) in decoded:
        padded = padded_or_loudest(samples, max(length, samples.shape[1]))
        names = (label, domain, group, split)
        stretches.append(Stretch(padded, file.path, range(frames), *names, flag=flag))
    return cut(stretches, length, schema.window_step or length)


def _clips(decoded: _Decoded, schema: SignalSchema, most: int | None = None) -> Iterator[_Clip]:
    for record, (samples, frames, flag) in decoded:
        clips = in_clips(samples, schema, record.file.path, frames, most)
        owner = _as_group(record) if len(clips) > 1 else record
        for clip, name in clips:
            yield clip, name, owner, flag


def _examples(clips: Iterable[_Clip], schema: SignalSchema) -> Examples:
    names, records, flags = [], [], []

    def samples() -> Iterator[np.ndarray]:
        """Copied one by one, since each keeps its whole sound in memory."""
        for clip, name, record, flag in clips:
            names.append(name)
            records.append(record)
            flags.append(flag)
            yield clip

    store = np.fromiter(samples(), np.dtype((np.float32, schema.shape)))
    examples = as_examples(store, records, "signal")
    return replace(examples, paths=np.array(names, str), flags=flags_or_none(flags))
