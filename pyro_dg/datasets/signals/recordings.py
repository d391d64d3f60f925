"""Examples from recordings in tables: one table, or a folder or zip of them."""

import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from pyro_dg.console import log, track
from pyro_dg.datasets.dataset import Dataset
from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.images.layouts import read_layout, with_groups, without_second_copies
from pyro_dg.datasets.images.reading import Record
from pyro_dg.datasets.settings import DataSettings
from pyro_dg.datasets.signals.time_steps import TimeSteps
from pyro_dg.datasets.signals.windows import USUAL_WINDOW, Stretch, at_one_rate, cut
from pyro_dg.datasets.storage.listing import READ_ERRORS, File, Skipped
from pyro_dg.datasets.tables.frames import read_table
from pyro_dg.datasets.tables.names import SPLITS, known_labels, one_spelling
from pyro_dg.errors import InputError, listed


def read_recordings(
    root: Path, files: list[File], settings: DataSettings, skipped: list[Skipped]
) -> Dataset:
    """Columns name the label, domain, group and split. What they leave open, the folders name."""
    stretches: dict[File, list[Stretch]] = {}
    channels: tuple[str, ...] = ()
    for file in track(without_second_copies(files, skipped), "Reading recordings"):
        table = _open(file, "/".join(file.parts), settings, strict=True)
        if not channels:
            channels, first = table.channel_names, file
            label_column, left_out = table.label_column, table.left_out
        stretches[file] = list(_in_order(table, channels, first))
    records = with_groups(_layout(root, stretches, settings, skipped), settings.group_pattern)
    named = [_named(stretch, record) for record in records for stretch in stretches[record.file]]
    examples, settings = _examples(named, channels, settings, str(root))
    return Dataset(examples, settings, tuple(skipped), label_column, left_out)


def read_recording_frame(frame: pd.DataFrame, settings: DataSettings) -> Dataset:
    table = _open_frame(frame, settings, strict=True)
    stretches = list(table.stretches())
    examples, settings = _examples(stretches, table.channel_names, settings, "the DataFrame")
    return Dataset(examples, settings, (), table.label_column, table.left_out)


def new_recording(source: Record | pd.DataFrame, settings: DataSettings) -> Examples:
    """The windows of one table, for prediction."""
    if isinstance(source, pd.DataFrame):
        return _windows(list(_open_frame(source, settings, strict=False).stretches()), settings)
    table = _open(source.file, source.file.path, settings, strict=False)
    return _windows([_named(stretch, source) for stretch in table.stretches()], settings)


def _open(file: File, name: str, settings: DataSettings, *, strict: bool) -> TimeSteps:
    if file.entry is None:
        frame = read_table(Path(file.path), settings)
    else:
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, f"recording{file.suffix}")
            try:
                with file.open() as packed, copy.open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
                frame = read_table(copy, settings)
            except InputError as error:
                raise InputError(str(error).replace(str(copy), file.path)) from error
            except READ_ERRORS as error:
                raise InputError(f"Cannot unpack {file.path}: {error}. Copy it again.") from error
    return TimeSteps(frame, file.path, name, settings, strict=strict)


def _open_frame(frame: pd.DataFrame, settings: DataSettings, *, strict: bool) -> TimeSteps:
    if isinstance(frame.index, pd.DatetimeIndex) and not frame.index.name and "time" not in frame:
        frame = frame.reset_index(names="time")
    return TimeSteps(read_table(frame, settings), "DataFrame", "recording", settings, strict=strict)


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
    root: Path, stretches: dict[File, list[Stretch]], settings: DataSettings, skipped: list[Skipped]
) -> list[Record]:
    files = list(stretches)
    if len(files) == 1:
        return [Record(files[0])]
    labels = {file: {s.label.casefold() for s in stretches[file]} - {""} for file in files}
    are_in_class_folders = all(
        labels[file] <= {folder.casefold() for folder in file.folders[-1:]} for file in files
    )
    if are_in_class_folders or "class" in settings.folders:
        return read_layout(root, files, settings, skipped, "recordings")
    if len({file.folders for file in files}) == 1:
        stems = [file.name.rpartition(".")[0] for file in files]
        splits = [SPLITS.get(stem.casefold(), "") for stem in stems]
        return [
            Record(file, "", "" if split else stem, "", split)
            for file, stem, split in zip(files, stems, splits, strict=True)
        ]
    # The label column stands in for a last level of folders.
    deeper = {replace(file, parts=(*file.folders, "class", file.name)): file for file in files}
    levels = (*settings.folders, "class") if settings.folders else ()
    laid_out = settings.model_copy(update={"folders": levels})
    records = read_layout(root, list(deeper), laid_out, skipped, "recordings")
    return [record._replace(file=deeper[record.file], label="") for record in records]


def _named(stretch: Stretch, record: Record) -> Stretch:
    return stretch._replace(
        label=stretch.label or record.label,
        domain=stretch.domain or record.domain,
        group=record.group or stretch.group,
        split=stretch.split or record.split,
    )


def _examples(
    stretches: list[Stretch], channels: tuple[str, ...], settings: DataSettings, source: str
) -> tuple[Examples, DataSettings]:
    """Window and rate, if not set, follow from the source recordings."""
    if not any(stretch.label for stretch in stretches):
        raise InputError(
            f"The recordings in {source} have no labels. Name their column with "
            "--set label_column=NAME, or lay the files out as class/file or domain/class/file."
        )
    sources = [s for s in stretches if s.domain not in settings.test_domains and s.split != "test"]
    _warn_of_telling_channels(sources or stretches, channels)
    lengths = [stretch.samples.shape[1] for stretch in sources or stretches]
    steps = [stretch.time_step for stretch in sources if stretch.time_step]
    length = settings.window_length or max(2, min(USUAL_WINDOW, int(np.median(lengths))))
    usual_step = float(np.quantile(steps, 0.5, method="higher")) if steps else None
    used = {
        "kind": "signal",
        "feature_columns": channels,
        "window_length": length,
        "window_step": settings.window_step or length // 2,
        "time_step": settings.time_step or usual_step,
    }
    settings = settings.model_copy(update=used)
    return _windows(stretches, settings), settings


def _warn_of_telling_channels(stretches: list[Stretch], channels: tuple[str, ...]) -> None:
    is_level = np.max([np.ptp(stretch.samples, axis=1) for stretch in stretches], 0) == 0
    differs = np.ptp([stretch.samples[:, 0] for stretch in stretches], axis=0) > 0
    if suspects := [name for name, s in zip(channels, is_level & differs, strict=True) if s]:
        log.warning(
            "These channels change only with the label or the recording, and may give the label "
            "away: %s. If they are no measurements, name them in ignore_columns.",
            listed(suspects),
        )
    rises = np.all([(np.diff(stretch.samples) > 0).all(1) for stretch in stretches], 0)
    if rises.any():
        log.warning(
            "These channels only ever rise, as a clock does, and may give the label away: %s. "
            "If they are no measurements, name them in ignore_columns.",
            listed(np.array(channels)[rises]),
        )


def _windows(stretches: list[Stretch], settings: DataSettings) -> Examples:
    assert settings.window_length
    labels = one_spelling(known_labels([s.label for s in stretches], settings), "class")
    domains = one_spelling([stretch.domain for stretch in stretches], "domain")
    groups = one_spelling([stretch.group for stretch in stretches], "group")
    stretches = [
        stretch._replace(label=label, domain=domain, group=group)
        for stretch, label, domain, group in zip(stretches, labels, domains, groups, strict=True)
    ]
    stretches = at_one_rate(stretches, settings.time_step)
    step = settings.window_step or settings.window_length // 2
    return replace(cut(stretches, settings.window_length, step), features=settings.feature_columns)
