"""Examples from recordings in tables: one table, or a folder or zip of them."""

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from pyro_dg.console import quietly, track
from pyro_dg.datasets.examples import Examples, number_names
from pyro_dg.datasets.layouts.folders import read_layout, with_groups, without_second_copies
from pyro_dg.datasets.layouts.records import Record
from pyro_dg.datasets.reader import Collected
from pyro_dg.datasets.signals.offsets import offsets_of, without
from pyro_dg.datasets.signals.schema import SignalSchema
from pyro_dg.datasets.signals.time_steps import TimeSteps
from pyro_dg.datasets.signals.windows import USUAL_WINDOW, Stretch, at_one_rate, cut, is_other_rate
from pyro_dg.datasets.splitting.settings import SplitSettings
from pyro_dg.datasets.storage.listing import READ_ERRORS, File, Skipped
from pyro_dg.datasets.tables.cells import is_missing
from pyro_dg.datasets.tables.files import FRAME_NAME, open_table
from pyro_dg.datasets.tables.files.table import shared_layout
from pyro_dg.datasets.tables.names import SPLITS, folded, one_spelling
from pyro_dg.errors import InputError, listed, quoted

_STEPS_SAMPLED = 4096
_WINDOWS_OF_A_CHANGE = 6
_ENOUGH_WINDOWS = 20_000
_SHORTEST_CLASS = 8
"""In time steps. A label that lasts for fewer is a marker or a slip."""


class Recordings(Collected):
    """Its items are stretches."""

    def named(self, x: np.ndarray | None = None) -> Examples:
        """A stretch with a changing number gives an example for each of its labels."""
        examples = super().named(x)
        labels = [[s.label] if s.labels is None else pd.unique(s.labels) for s in self.items]
        y, classes = number_names(np.concatenate([[], *labels], dtype=object))
        owners = np.repeat(np.arange(len(labels)), list(map(len, labels)))
        return replace(examples.take(owners), y=y, classes=classes)


def source_stretches(stretches: list[Stretch], split: SplitSettings) -> list[Stretch]:
    return [s for s in stretches if s.domain not in split.test_domains and s.split != "test"]


def read_recordings(
    root: Path, files: list[File], schema: SignalSchema, skipped: list[Skipped]
) -> Recordings:
    """Columns name the label, domain, group and split. What they leave open, the folders name."""
    stretches: dict[File, list[Stretch]] = {}
    channels: tuple[str, ...] = ()
    layouts = []
    for file in track(without_second_copies(files, skipped), "Reading recordings"):
        table = _open(file, "/".join(file.parts), schema)
        if not channels:
            channels, first = table.channel_names, file
            described = _described(table, str(root))
        stretches[file] = list(_in_order(table, channels, first))
        layouts.append(table.layout)
    laid_out = _layout(root, stretches, schema, skipped)
    records = with_groups(laid_out.items, schema.group_pattern)
    named = [_named(stretch, record) for record in records for stretch in stretches[record.file]]
    layout = shared_layout(layouts) | laid_out.layout
    return replace(described, items=named, skipped=skipped, layout=layout)


def read_recording_frame(frame: pd.DataFrame, schema: SignalSchema) -> Recordings:
    if isinstance(frame.index, pd.DatetimeIndex) and not frame.index.name and "time" not in frame:
        frame = frame.reset_index(names="time")
    table = TimeSteps(open_table(frame, schema), "DataFrame", "recording", schema)
    described = _described(table, FRAME_NAME)
    return replace(described, items=list(table.stretches()), layout=table.layout)


def read_recording(record: Record, schema: SignalSchema) -> Recordings:
    """One of the files to predict."""
    path = record.file.path
    stretches = _open(record.file, path, schema).stretches()
    return Recordings([_named(stretch, record) for stretch in stretches], name=path)


def _described(table: TimeSteps, name: str) -> Recordings:
    settled = {"feature_columns": table.channel_names}
    return Recordings([], [], name, table.label_column, table.left_out, settled)


def _open(file: File, name: str, schema: SignalSchema) -> TimeSteps:
    if file.entry is None:
        return TimeSteps(open_table(Path(file.path), schema), file.path, name, schema)
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, f"recording{file.suffix}")
        try:
            with file.open() as packed, copy.open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
            return TimeSteps(open_table(copy, schema), file.path, name, schema)
        except InputError as error:
            raise InputError(str(error).replace(str(copy), file.path)) from error
        except READ_ERRORS as error:
            raise InputError(f"Cannot unpack {file.path}: {error}. Copy it again.") from error


def _in_order(table: TimeSteps, channels: tuple[str, ...], first: File) -> Iterator[Stretch]:
    """The table's stretches, with the channels in the order of the first file's."""
    found = [column for name in channels for column in table.columns.matches(name)]
    if len(found) != len(channels) or sorted(found) != sorted(table.channels):
        raise InputError(
            f"{table.path} has the channels {listed(table.channel_names)}, but {first.path} has "
            f"{listed(channels)}. Give every recording the same columns, or choose them with "
            "--set feature_columns=A,B."
        )
    table.channels = found
    return table.stretches()


def _layout(
    root: Path, stretches: dict[File, list[Stretch]], schema: SignalSchema, skipped: list[Skipped]
) -> Collected:
    files = list(stretches)
    if len(files) == 1:
        return Collected([Record(files[0])])
    labels = {file: set().union(*map(_labels_in, stretches[file])) for file in files}
    are_in_class_folders = all(
        labels[file] <= {folder.casefold() for folder in file.folders[-1:]} for file in files
    )
    if (are_in_class_folders and schema.has_label_folders) or "class" in schema.folders:
        return read_layout(root, files, schema, skipped, "recordings")
    if len({file.folders for file in files}) == 1:
        stems = [file.name.rpartition(".")[0] for file in files]
        splits = [SPLITS.get(stem.casefold(), "") for stem in stems]
        named = zip(files, stems, splits, strict=True)
        return Collected([Record(f, "", "" if s else stem, "", s) for f, stem, s in named])
    # The label column stands in for a last level of folders.
    deeper = {replace(file, parts=(*file.folders, "class", file.name)): file for file in files}
    levels = (*schema.folders, "class") if schema.folders else ()
    laid_out = read_layout(
        root, list(deeper), schema.updated(folders=levels), skipped, "recordings"
    )
    return Collected([r._replace(file=deeper[r.file], label="") for r in laid_out.items])


def _labels_in(stretch: Stretch) -> set[str]:
    labels = [stretch.label] if stretch.labels is None else pd.unique(stretch.labels)
    return {label.casefold() for label in labels} - {""}


def _named(stretch: Stretch, record: Record) -> Stretch:
    if record.label and not _labels_in(stretch):
        stretch = stretch._replace(labels=None)
    return stretch._replace(
        label=stretch.label or record.label,
        domain=stretch.domain or record.domain,
        group=record.group or stretch.group,
        split=stretch.split or record.split,
    )


def fit_recordings(
    recordings: Recordings, draft: SignalSchema, split: SplitSettings
) -> SignalSchema:
    """Window and rate, if not set, follow from the source recordings."""
    stretches: list[Stretch] = recordings.items
    if not any(map(_labels_in, stretches)):
        raise InputError(
            f"The recordings in {recordings.name} have no labels. Name their column with "
            "--set label_column=NAME, or lay the files out as class/file or domain/class/file."
        )
    sources = source_stretches(stretches, split)
    lengths = [stretch.samples.shape[1] for stretch in sources or stretches]
    steps = [stretch.time_step for stretch in sources if stretch.time_step]
    usual_step = float(np.quantile(steps, 0.5, method="higher")) if steps else None
    # A number that changes is wanted early in a recording too, and each window tells of another.
    changes = draft.outcome == "number" and any(len(_labels_in(s)) > 1 for s in sources)
    longest = int(np.median(lengths) / (_WINDOWS_OF_A_CHANGE if changes else 1))
    length = draft.window_length or max(2, min(USUAL_WINDOW, longest))
    if draft.outcome != "number":
        length = _fitting_each_class(length, sources, draft.time_step or usual_step, draft)
    step = min(length // 2, sum(lengths) // _ENOUGH_WINDOWS + 1) if changes else length // 2
    samples = [stretch.samples for stretch in sources or stretches]
    every = sum(lengths) // _STEPS_SAMPLED + 1
    is_precise = any(each.dtype == np.float64 for each in samples)
    return draft.updated(
        offsets=offsets_of(np.hstack([each[:, ::every] for each in samples])) if is_precise else (),
        shape=(len(draft.feature_columns), length),
        window_length=length,
        window_step=draft.window_step or step,
        time_step=draft.time_step or usual_step,
        # The pauses and gaps of these recordings were judged before the window was chosen.
        layout=draft.layout | {"window_length": draft.window_length},
    )


def _fitting_each_class(
    length: int, sources: list[Stretch], time_step: float | None, draft: SignalSchema
) -> int:
    """A brief class, such as a fall, would otherwise give no window, and never be predicted."""
    by_class, unknown = defaultdict(list), {"", *map(folded, draft.unknown_labels)}
    labels = [stretch.label for stretch in sources]
    with quietly():
        labels = one_spelling(labels, "class", draft, [len(s.rows) for s in sources])
    for label, stretch in zip(labels, sources, strict=True):
        if folded(label) in unknown or is_missing(label):
            continue
        ratio = stretch.ratio_to(time_step)
        ratio = ratio if stretch.times is not None or is_other_rate(ratio) else 1
        by_class[label].append(round(stretch.samples.shape[1] * ratio))
    lost = {
        label: int(np.median(own))
        for label, own in by_class.items()
        if max(own) < length and np.median(own) >= _SHORTEST_CLASS
    }
    if lost and draft.window_length and len(lost) < len(by_class):
        raise InputError(
            f"A window of {length:,} time steps fits into no stretch of {listed(sorted(lost))}, "
            f"which the model could then never predict. Give --set window_length="
            f"{min(lost.values())}, or leave them out with "
            f"--set unknown_labels={quoted(','.join([*draft.unknown_labels, *sorted(lost)]))}."
        )
    return draft.window_length or min([length, *lost.values()])


def cut_recordings(recordings: Recordings, schema: SignalSchema) -> Examples:
    stretches, length = recordings.items, schema.shape[1]
    rows = [stretch.samples.shape[1] for stretch in stretches]
    labels = one_spelling([stretch.label for stretch in stretches], "class", schema, rows)
    domains = one_spelling([stretch.domain for stretch in stretches], "domain", schema)
    groups = one_spelling([stretch.group for stretch in stretches], "group", schema)
    stretches = [
        stretch._replace(label=label, domain=domain, group=group)
        for stretch, label, domain, group in zip(stretches, labels, domains, groups, strict=True)
    ]
    stretches = [s._replace(samples=without(schema.offsets, s.samples)) for s in stretches]
    stretches = at_one_rate(stretches, schema.time_step)
    windows = cut(stretches, length, schema.window_step or length // 2)
    return replace(windows, features=schema.feature_columns)
