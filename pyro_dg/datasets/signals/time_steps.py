"""A table with a row for each time step, as stretches of its recordings."""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd

from pyro_dg.console import log
from pyro_dg.datasets.labels.finding import roles_of
from pyro_dg.datasets.labels.numbers import DRESSED
from pyro_dg.datasets.signals import clocks
from pyro_dg.datasets.signals.schema import SignalSchema
from pyro_dg.datasets.signals.timing import Span
from pyro_dg.datasets.signals.windows import USUAL_WINDOW, Stretch
from pyro_dg.datasets.tables.cells import is_missing_number, texts
from pyro_dg.datasets.tables.columns import Columns, bookkeeping, loose
from pyro_dg.datasets.tables.files.table import Table
from pyro_dg.datasets.tables.frames import as_frame
from pyro_dg.datasets.tables.identifiers import is_named_like_a_wearing_part
from pyro_dg.datasets.tables.names import split_meanings, split_name
from pyro_dg.errors import InputError, listed

_LABELS_JUDGED = 100
_FEWEST_NUMBERS = 8
_RECORDING_NAMES = (
    "recording",
    "record",
    "session",
    "trial",
    "take",
    "series",
    "sequence",
    "run",
    "experiment",
    "unit",
)
_SHORTEST_LIFE = 8


class TimeSteps:
    """Messages call the table `path`, and groups call it `name`."""

    def __init__(self, table: Table, path: str, name: str, schema: SignalSchema):
        self.path, self.name, self.schema = path, name, schema
        self.roles = roles_of(table, "time steps")
        self.layout = table.layout(self.roles)
        self.frame = frame = as_frame(table, self.roles)
        self.columns = Columns(path, list(frame.columns), schema)
        self.window = schema.window_length or USUAL_WINDOW
        taken = self.columns.ignored | set(self.roles.values())
        free = [column for column in range(frame.shape[1]) if column not in taken]
        if absent := [repr(n) for n in schema.feature_columns if not self.columns.matches(n)]:
            raise InputError(
                f"{path} lacks the channels {listed(absent)}, which the run needs. Add them, or "
                f"correct their names. Its columns are: {listed(self.columns.names)}."
            )
        chosen = [self.columns.index(name) for name in schema.feature_columns]
        free = [column for column in free if column not in chosen]
        self.clocks = schema.clocks_among(frame, free)
        self.keys = self._recording_columns([c for c in free if c not in self.clocks])
        self.channels = chosen or [
            column
            for column in free
            if column not in (*self.clocks, *self.keys) and not self._why_no_channel(column)
        ]
        self._check_channels()

    @property
    def channel_names(self) -> tuple[str, ...]:
        return tuple(self.columns.names[column] for column in self.channels)

    @property
    def label_column(self) -> str | None:
        return self.columns.names[self.roles["label"]] if "label" in self.roles else None

    @property
    def left_out(self) -> dict[str, str]:
        """The columns that are neither channels nor have a role, each with its reason."""
        used = {*self.channels, *self.roles.values(), *self.columns.ignored}
        reasons = dict.fromkeys(self.keys, "the recording")
        for column in self.clocks:
            is_read = self._times(column) is not None
            reasons[column] = "the time" if is_read else "a time that cannot be read"
        return {
            name: reasons.get(column) or self._why_no_channel(column) or "not in feature_columns"
            for column, name in enumerate(self.columns.names)
            if column not in used
        }

    def stretches(self) -> Iterator[Stretch]:
        """Each ends at a change of class or recording, at a pause, or at a gap in the values."""
        names = {role: self._cells(role) for role in ("label", "domain", "group", "split")}
        meanings = split_meanings(names["split"], self.schema, self.path)
        values = self.frame.iloc[:, self.channels].to_numpy()
        all_times = (self._times(column) for column in self.clocks)
        times = next((found for found in all_times if found is not None), None)
        if self.clocks and times is None:
            log.warning(
                "The times in %s cannot be read, so its order, pauses and rate are not checked. "
                "Fill them in, or say how they are written with date_format.",
                self.path,
            )
        if self.schema.outcome == "number":  # so that a gap has one spelling
            names["label"] = np.where(_gaps_among(names["label"]), "", names["label"])
        for number, rows in enumerate(self._recordings(names, times), start=1):
            labels = names["label"][rows] if self._has_numbers(names["label"][rows]) else None
            samples, is_gap = self._without_short_gaps(values, rows)
            ends = np.diff(is_gap)
            for role in ("label", "split") if labels is None else ("split",):
                cells = names[role][rows]
                ends |= cells[1:] != cells[:-1]
            for start, end, time_step, uneven in self._parts(rows, times, ends):
                if not is_gap[start]:
                    label, domain, group, split = (cells[rows[start]] for cells in names.values())
                    yield Stretch(
                        samples[:, start:end],
                        self.path,
                        range(rows[start:end].min(), rows[start:end].max() + 1),
                        label if labels is None else labels[end - 1],
                        domain,
                        group or self._recording_name(rows[0], number),
                        split_name(split, self._place(rows[start]), meanings),
                        time_step,
                        uneven,
                        labels=None if labels is None else labels[start:end],
                    )

    def _has_numbers(self, labels: np.ndarray) -> bool:
        """While the outcome is open: whether numerals change too often to be classes."""
        if self.schema.outcome:
            return self.schema.outcome == "number"
        labels = labels[labels != ""]
        if 4 * (labels[1:] != labels[:-1]).sum() < len(labels):
            return False
        distinct = pd.unique(labels)[:_LABELS_JUDGED]
        return sum(map(bool, map(DRESSED.fullmatch, distinct))) >= max(
            _FEWEST_NUMBERS, len(distinct) / 2
        )

    def _parts(
        self, rows: np.ndarray, times: np.ndarray | None, ends: np.ndarray
    ) -> Iterator[Span]:
        """A recording, divided at its pauses and after each row that `ends` marks."""
        spans = [Span(0, len(rows))]
        if times is not None:
            spans = self.schema.spans_of(np.sort(times[rows]), self.window)
        for span in spans:
            cuts = np.flatnonzero(ends[span.start : span.end - 1]) + 1
            for start, end in pairwise([0, *cuts, span.end - span.start]):
                uneven = None if span.times is None or end - start < 2 else span.times[start:end]
                yield Span(span.start + start, span.start + end, span.time_step, uneven)

    def _column(self, column: int) -> pd.Series:
        return self.frame.iloc[:, column]

    def _times(self, column: int) -> np.ndarray | None:
        return self.schema.times_in(self._column(column))

    def _is_interleaving_key(self, column: int) -> bool:
        """Whether a column of text tells rows of equal time apart, as a machine's name does."""
        values = self._column(column)
        if not self.clocks or values.dtype.kind == "f":
            return False
        clock = self._column(self.clocks[0])
        return (
            clock.duplicated().mean() > 0.25
            and not pd.concat([clock, values], axis=1).duplicated().any()
        )

    def _cells(self, role: str) -> np.ndarray:
        if role not in self.roles:
            return np.broadcast_to(np.array("", object), len(self.frame))
        codes, names = pd.factorize(self._column(self.roles[role]))
        spelt = self.schema.spelt_over_rows(list(names), np.bincount(codes).tolist(), role)
        return np.array(spelt, object)[codes]

    def _place(self, row: int) -> str:
        return f"{self.path}, line {self.frame.index[row]}"

    def _recording_columns(self, free: list[int]) -> list[int]:
        """An identifier that stays the same for a window's worth of rows names a recording too."""
        chosen = self.schema.recording_column
        if chosen and (self.columns.matches(chosen) or not self.schema.has_optional_roles):
            return [self.columns.index(chosen)]
        names, has_numbers = self.columns.names, self.schema.outcome == "number"
        rows = min(self.window, _SHORTEST_LIFE) if has_numbers else self.window
        return [
            column
            for column in (*free, *([self.roles["path"]] if "path" in self.roles else []))
            if loose(names[column]).removesuffix("id") in _RECORDING_NAMES
            or (has_numbers and is_named_like_a_wearing_part(names[column]))
            or bookkeeping(names[column]) == "an identifier"
            or self._is_interleaving_key(column)
            if self._column(column).nunique() <= max(1, len(self.frame) // rows)
        ]

    def _why_no_channel(self, column: int) -> str | None:
        values = self._column(column)
        if reason := bookkeeping(self.columns.names[column]):
            return reason
        if values.dtype.kind != "f":
            return "no numbers"
        return "it counts the rows" if clocks.is_counter(values.to_numpy()) else None

    def _check_channels(self) -> None:
        if not self.channels:
            raise InputError(
                f"{self.path} has no column of measurements among: {listed(self.columns.names)}. "
                "Give a column of numbers for each channel, and a row for each time step."
            )
        for column, name in zip(self.channels, self.channel_names, strict=True):
            self.columns.index(name)  # refuses a name that two columns share
            values = self._column(column)
            if values.dtype.kind != "f" or values.abs().max() > np.finfo(np.float32).max:
                raise InputError(
                    f"In {self.path}, the channel {name!r} is empty, or holds text or numbers that "
                    "are too large. Correct it, or train with it in ignore_columns."
                )

    def _recordings(
        self, names: dict[str, np.ndarray], times: np.ndarray | None
    ) -> Iterator[np.ndarray]:
        """The rows of each recording, in order. Those of several may take turns in the table."""
        keys = [names["domain"], names["group"], *(self._column(c).to_numpy() for c in self.keys)]
        digests = cache(lambda: pd.util.hash_pandas_object(self.frame, index=False).to_numpy())
        for rows in self.frame.groupby(keys, sort=False, dropna=False).indices.values():
            yield from (
                [rows] if times is None else self.schema.recordings_among(rows, times, digests)
            )

    def _recording_name(self, row: int, number: int) -> str:
        keys = (texts(self._column(column).iloc[row : row + 1])[0] for column in self.keys)
        return " ".join([self.name, *keys]) + f" ({number})" * (number > 1)

    def _without_short_gaps(
        self, values: np.ndarray, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """A recording's [channels, time], and a mask of the steps in gaps too long to fill."""
        samples = values[rows].T
        samples = samples.astype(self.schema.precision_of(samples), copy=False)
        is_missing, is_gap = np.isnan(samples), np.zeros(len(rows), bool)
        is_blank, longest = np.asarray(is_missing.all(0)), max(1, self.window // 10)
        if is_blank.all():
            return samples, is_blank
        for channel in np.flatnonzero(is_missing.any(1)):
            starts, ends = (
                np.flatnonzero(np.diff(np.r_[0, is_missing[channel], 0])).reshape(-1, 2).T
            )
            for start, end in zip(starts, ends, strict=True):
                is_gap[start:end] |= end - start > longest or end - start == len(rows)
                if (start == 0 or end == len(rows)) and (~is_blank[start:end]).sum() > longest:
                    raise InputError(
                        f"The channels differ in length: {self.channel_names[channel]!r} is empty "
                        f"for {end - start:,} rows from {self._place(rows[start])}. Remove those "
                        "rows, or train with the column in ignore_columns."
                    )
            if len(known := np.flatnonzero(~is_missing[channel])):
                samples[channel] = np.interp(np.arange(len(rows)), known, samples[channel, known])
        if is_gap.any():
            log.warning(
                "Left out %s rows, the first at %s, where cells are empty for over %d rows.",
                *(f"{is_gap.sum():,}", self._place(rows[is_gap.argmax()]), longest),
            )
        return samples, is_gap


def _gaps_among(labels: np.ndarray) -> np.ndarray:
    codes, distinct = pd.factorize(labels)
    return np.array(list(map(is_missing_number, distinct)))[codes]
