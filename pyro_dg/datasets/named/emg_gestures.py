"""EMG data for gestures (Lobov et al., 2018), by the protocol of DIVERSIFY (Lu et al., 2023)."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from pyro_dg.console import track
from pyro_dg.datasets.named.copies import missing, note_counts
from pyro_dg.datasets.reader import Collected
from pyro_dg.datasets.signals.recordings import Recordings
from pyro_dg.datasets.signals.schema import SignalSchema
from pyro_dg.datasets.signals.windows import Stretch
from pyro_dg.datasets.splitting.settings import SplitSettings
from pyro_dg.datasets.storage.cache import cached_array
from pyro_dg.datasets.storage.download import find
from pyro_dg.datasets.storage.listing import READ_ERRORS, File, list_files
from pyro_dg.errors import InputError

FOLDS = tuple(tuple(f"{first + i:02}" for i in range(9)) for first in (1, 10, 19, 28))
"""The people that are held out together."""

_PLACES = ("emg_gestures", "emg-gestures", "emg?data?for?gestures*")
_NEED = "the zip from https://archive.ics.uci.edu/dataset/481, packed or unpacked"
_CHANNELS = tuple(f"channel{number}" for number in range(1, 9))
_GESTURES = range(1, 7)  # 0 is unmarked, and only some people made gesture 7


def collect(root: Path, schema: SignalSchema, seed: int) -> Collected:
    files = _find_recordings(root)
    stretches = [s for file in track(files, "Reading recordings") for s in _gestures(file)]
    note_counts("the EMG recordings", {"it": len(files)}, {"it": 72})
    return Recordings(stretches, settled={"feature_columns": _CHANNELS})


def without_absent_people(split: SplitSettings, domains: set[str]) -> SplitSettings:
    """A copy may lack some of a fold."""
    present = tuple(name for name in split.test_domains if name in domains)
    return split.updated(test_domains=present) if present and split.test_domains in FOLDS else split


def _find_recordings(root: Path) -> list[File]:
    for place in find(root, *_PLACES):
        found = {
            file.parts[-2:]: file
            for file in list_files(place, [])
            if re.fullmatch(r"\d\d/\d_raw_data.*\.txt", "/".join(file.parts[-2:]))
        }
        if found:
            return [found[name] for name in sorted(found)]
    raise missing(root / _PLACES[0], _NEED)


def _gestures(file: File) -> Iterator[Stretch]:
    rows = _cached_rows(file)
    gestures = np.where(np.isnan(rows).any(1), 0, rows[:, -1])  # one file ends in a short row
    changes = np.flatnonzero(np.diff(gestures, prepend=-1, append=-1)).tolist()
    person, recording = file.folders[-1], "/".join(file.parts[-2:])
    for start, end in pairwise(changes):
        if (gesture := int(gestures[start])) in _GESTURES:
            samples = rows[start:end, :-1].T.copy()
            yield Stretch(samples, file.path, range(start, end), str(gesture), person, recording)


def _cached_rows(file: File) -> np.ndarray:
    """Parsing all the text would take a fifth of each run's time."""
    key, parsed = f"EMG rows of {file.stamp().hex()}", cache(lambda: _rows(file))
    (count,) = cached_array(key, (1,), np.int64, lambda cell: cell.fill(len(parsed())))
    shape = (count, len(_CHANNELS) + 1)
    return np.asarray(cached_array(key, shape, np.float32, lambda rows: np.copyto(rows, parsed())))


def _rows(file: File) -> np.ndarray:
    """The channels, and then the gesture."""
    columns = [*_CHANNELS, "class"]
    try:
        with file.open() as stream:
            table = pd.read_csv(stream, sep="\t", usecols=columns, dtype=np.float32)
    except (ValueError, *READ_ERRORS) as error:
        raise InputError(f"{file.path} is damaged ({error}). Copy it again.") from error
    return table[columns].to_numpy()
