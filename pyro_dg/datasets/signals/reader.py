"""Signals in arrays, in tables of time steps, and in sound files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyro_dg.console import quietly
from pyro_dg.datasets.arrays import as_numpy, by_position
from pyro_dg.datasets.examples import Examples, Shape
from pyro_dg.datasets.images.decoding import is_image
from pyro_dg.datasets.layouts.folders import (
    named_like_classes,
    read_layout,
    with_groups,
    without_second_copies,
)
from pyro_dg.datasets.layouts.manifest import read_manifest
from pyro_dg.datasets.layouts.records import Record, source_rows, with_strata
from pyro_dg.datasets.reader import CHUNK, Collected, Reader
from pyro_dg.datasets.signals import arrays, axes, leaks, recordings, sounds, survey
from pyro_dg.datasets.signals.recordings import Recordings
from pyro_dg.datasets.signals.schema import SignalSchema, SignalSettings
from pyro_dg.datasets.signals.sounds import Sounds, keep_sounds, lists_sounds
from pyro_dg.datasets.sources import Place, Source, Values, is_table, table_in
from pyro_dg.datasets.splitting.settings import SplitSettings
from pyro_dg.datasets.storage.listing import File, Skipped
from pyro_dg.datasets.tables.formats import ARRAY_SUFFIXES, PLAIN_SUFFIXES, TABLE_SUFFIXES
from pyro_dg.errors import InputError, listed

_NOTES = ("readme", "licen", "~$")
_SOUND_CHANNELS = 8


class SignalReader(Reader[SignalSchema]):
    plural = "signals"
    settings = SignalSettings
    schema = SignalSchema

    def describe(self, schema: SignalSchema) -> str:
        channels, steps = schema.shape
        if rate := schema.sample_rate:
            apart = f" in {schema.sound_channels} channels" * (schema.sound_channels > 1)
            return f"sounds of {steps / rate:.3g} s, read at {rate:,} Hz{apart}"
        return f"signals of {channels:,} channel{'s' * (channels > 1)} and {steps:,} time steps"

    def traits(self, inputs: np.ndarray) -> np.ndarray:
        centred = inputs - (level := inputs.mean(-1, keepdims=True))
        size, steps = (np.abs(x).sum(-1) + 1e-20 for x in (centred, np.diff(centred)))
        return np.c_[level[..., 0], np.log(size), steps / size]

    def trait_names(self, shape: Shape, features: Sequence[str]) -> list[str]:
        channels = features or [f"channel {place + 1}" for place in range(shape[0])]
        return [
            f"{of} of {name}" for of in ("level", "amplitude", "frequency") for name in channels
        ]

    def claims(self, source: Source, draft: SignalSchema) -> bool:
        return bool(draft.window_length or draft.window_step) or _holds_sounds(source, draft)

    def from_array(self, x: Any, first_row: int = 0) -> Examples:
        x, lengths = arrays.of_one_length(x)
        examples = by_position(arrays.as_signals(x, first_row), "signal", first_row)
        return replace(examples, lengths=lengths)

    def collect_to_fit(self, source: Source, draft: SignalSchema) -> Collected:
        """Channels that leak show only in all the recordings together, once they are in order."""
        collected = self.collect(source, draft)
        if not isinstance(collected, Recordings) or draft.feature_columns:
            return collected
        channels = collected.settled["feature_columns"]
        if not (leaking := leaks.leaking_channels(collected.items, channels, draft)):
            return collected
        if not (kept := tuple(name for name in channels if name not in leaking)):
            reasons = listed(f"{name} ({reason})" for name, reason in leaking.items())
            raise InputError(
                f"Each channel of {collected.name} would give the label away: {reasons}. "
                "If they are measurements, name them with --set feature_columns=A,B."
            )
        with quietly():  # read again, since a gap in one channel ends a stretch of all
            again = self.collect(source, draft.updated(feature_columns=kept))
        skipped = list(dict.fromkeys(again.skipped))
        return replace(again, skipped=skipped, left_out=collected.left_out | leaking)

    def outcome(self, collected: Collected, draft: SignalSchema, split: SplitSettings) -> str:
        if isinstance(collected, Recordings):
            sources = recordings.source_stretches(collected.items, split)
            if 2 * sum(len(s.rows) for s in sources if s.labels is not None) > sum(
                len(s.rows) for s in sources if s.label or s.labels is not None
            ):
                return "number"
        return super().outcome(collected, draft, split)

    def reads_again(self, collected: Collected, draft: SignalSchema) -> bool:
        stretches = collected.items if isinstance(collected, Recordings) else ()
        return super().reads_again(collected, draft) or any(s.labels is not None for s in stretches)

    def preview(self, collected: Collected, draft: SignalSchema, split: SplitSettings) -> Examples:
        """A stretch may be shorter than any window."""
        if not isinstance(collected, Recordings):
            return super().preview(collected, draft, split)
        return collected.named(np.array([stretch.summary() for stretch in collected.items]))

    def collect_examples(self, examples: Examples, schema: SignalSchema) -> Collected:
        if examples.kind == "vector":
            signals = arrays.as_signals(examples.inputs())
            examples = replace(examples.with_inputs(signals, "signal"), features=())
        if examples.kind != "signal":
            raise InputError(
                f"These examples were made as {examples.kind}s. "
                'Give kind="signal" to from_arrays itself.'
            )
        return arrays.collect_arrays(examples, schema)

    def collect_files(self, source: Place | pd.DataFrame, schema: SignalSchema) -> Collected:
        if _holds_sounds(source, schema):
            if (table := table_in(source)) is None:
                files = keep_sounds(source.files, source.skipped)
                collected = read_layout(source.path, files, schema, source.skipped, "sounds")
            else:
                collected = read_manifest(table, schema)
            records = with_groups(collected.items, schema.group_pattern)
            return sounds.as_sounds(replace(collected, items=records), schema)
        if isinstance(source, pd.DataFrame):
            return recordings.read_recording_frame(source, schema)
        files = _tables_in(source)
        if files[0].suffix in ARRAY_SUFFIXES:
            examples = arrays.read_array_files(files, schema)
            return arrays.collect_arrays(examples, schema, str(source.path))
        return recordings.read_recordings(source.path, files, schema, source.skipped)

    def fit(self, collected: Collected, draft: SignalSchema, split: SplitSettings) -> SignalSchema:
        if isinstance(collected, Sounds):
            sources = [collected.items[row] for row in source_rows(collected.items, split)]
            return survey.fit_sounds(with_strata(sources, draft), draft)
        if isinstance(collected, Recordings):
            return recordings.fit_recordings(collected, draft, split)
        return arrays.fit_arrays(collected.items, draft)

    def transform(self, collected: Collected, schema: SignalSchema) -> Examples:
        if isinstance(collected, Sounds):
            return sounds.decode_all(collected, schema)
        if isinstance(collected, Recordings):
            return recordings.cut_recordings(collected, schema)
        examples = arrays.without_offsets(collected.items, schema)
        return examples if examples.shape == schema.shape else arrays.at_length(examples, schema)

    def stream(
        self, source: Source | list[Place] | Values, schema: SignalSchema
    ) -> Iterator[Examples]:
        return super().stream(source, schema.updated(window_length=schema.shape[1]))

    def is_data_set(self, place: Place, schema: SignalSchema) -> bool:
        """Not a single recording, which may well hold one class alone."""
        if place.is_table and place.path.suffix.lower() not in ARRAY_SUFFIXES:
            return lists_sounds(place.path, schema)
        return super().is_data_set(place, schema)

    def stream_places(self, places: list[Place], schema: SignalSchema) -> Iterator[Examples]:
        for place in places:
            path, site = place.path, str(place.path) if len(places) > 1 else ""
            if is_table(path) and lists_sounds(path, schema):
                yield from sounds.decode_in_chunks(read_manifest(path, schema).items, schema)
            elif files := keep_sounds(place.files, []):
                yield from sounds.decode_in_chunks(_new_records(files, schema, site), schema)
            elif (files := _tables_in(place))[0].suffix in ARRAY_SUFFIXES:
                examples = arrays.read_array_files(files, schema)
                yield from self.stream_examples(examples, schema, str(path))
            else:
                for record in _new_records(files, schema, site):
                    yield from self.in_chunks(recordings.read_recording(record, schema), schema)

    def stream_frame(self, frame: pd.DataFrame, schema: SignalSchema) -> Iterator[Examples]:
        if lists_sounds(frame, schema):
            return sounds.decode_in_chunks(read_manifest(frame, schema).items, schema)
        return self.in_chunks(recordings.read_recording_frame(frame, schema), schema)

    def stream_examples(
        self, examples: Examples, schema: SignalSchema, name: str
    ) -> Iterator[Examples]:
        examples = self.of_kind(examples, schema, name)
        examples = axes.oriented(examples, axes.has_channels_last(examples, schema))
        examples = arrays.at_length(arrays.without_offsets(examples, schema), schema)
        return self.of_shape(examples, schema, name).in_chunks(CHUNK)

    def stream_values(self, values: Any, schema: SignalSchema) -> Iterator[Examples]:
        if isinstance(values, Mapping):
            return self.stream_frame(pd.DataFrame(values), schema)
        channels = schema.shape[0]
        # A list holds inputs, of any lengths, unless it holds the channels or the samples of one.
        if isinstance(values, list | tuple) and values and _depth(values[0]) >= min(channels, 2):
            return super().stream_values(values, schema)
        array = as_numpy(values, "the inputs")
        # soundfile gives one sound as [time, channels].
        is_sound = (
            schema.is_of_sound_files and array.ndim == 2 and array.shape[1] <= _SOUND_CHANNELS
        )
        is_one = array.ndim == 1 or (array.ndim == 2 and channels > 1) or is_sound
        return self.stream_array(array[None] if is_one else array, schema)

    def in_words(self, shape: Shape) -> str:
        return f"signals of the shape {list(shape)}, as [channels, time]"


def _holds_sounds(source: Source, schema: SignalSchema) -> bool:
    """In a folder, they must outnumber the images that may lie among them."""
    if (table := table_in(source)) is not None:
        return lists_sounds(table, schema)
    if not isinstance(source, Place):
        return False
    count = len(keep_sounds(source.files, []))
    return count > 0 and count >= sum(map(is_image, source.files))


def _new_records(files: list[File], schema: SignalSchema, site: str) -> list[Record]:
    records = named_like_classes(without_second_copies(files, []), schema, site)
    return with_groups(records, schema.group_pattern)


def _tables_in(place: Place) -> list[File]:
    """Tables if there are any, or else arrays, or else plain text, which might be notes."""
    files = place.files
    tables = set(TABLE_SUFFIXES) - set(ARRAY_SUFFIXES)
    candidates = [file for file in files if not file.name.casefold().startswith(_NOTES)]
    for suffixes in (tables, ARRAY_SUFFIXES, PLAIN_SUFFIXES):
        if kept := [file for file in candidates if file.suffix in suffixes]:
            others = set(files) - set(kept)
            place.skipped += [Skipped(f.path, "not a recording") for f in files if f in others]
            return kept
    raise InputError(
        f"{place.path} holds no signals. Give tables with a row for each time step, an .npz "
        "file, or sound files."
    )


def _depth(values: Any) -> int:
    is_list = isinstance(values, list | tuple) and values
    return 1 + _depth(values[0]) if is_list else getattr(values, "ndim", 0)
