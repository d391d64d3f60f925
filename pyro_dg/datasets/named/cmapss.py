"""C-MAPSS (Saxena et al., 2008): the remaining life of simulated turbofan engines."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from pyro_dg.datasets.examples import indices_by
from pyro_dg.datasets.named.copies import missing, note_counts
from pyro_dg.datasets.reader import Collected
from pyro_dg.datasets.signals.recordings import Recordings
from pyro_dg.datasets.signals.schema import SignalSchema
from pyro_dg.datasets.signals.windows import Stretch
from pyro_dg.datasets.splitting.settings import SplitSettings
from pyro_dg.datasets.storage.download import find
from pyro_dg.datasets.storage.listing import READ_ERRORS, File, list_files
from pyro_dg.errors import InputError

WINDOW = 30
_LONGEST_LIFE = 125
_ENGINES = {"FD001": 200, "FD002": 519, "FD003": 200, "FD004": 497}
_PARTS = ("train", "test", "rul")
_PLACES = ("cmapss", "cmapss.zip", "c-mapss*", "cmapssdata*", "numbers/cmapss.zip")
_NEED = "CMAPSSData.zip from https://data.nasa.gov, packed or unpacked"
_CHANNELS = (*(f"setting{n}" for n in range(1, 4)), *(f"sensor{n}" for n in range(1, 22)))


def collect(root: Path, schema: SignalSchema, seed: int) -> Collected:
    for place in find(root, *_PLACES):
        files = {file.name.lower(): file for file in list_files(place, [])}
        subsets = {
            subset: [files[name] for name in names]
            for subset in _ENGINES
            if files.keys() >= set(names := [f"{part}_{subset.lower()}.txt" for part in _PARTS])
        }
        if subsets:
            length = schema.window_length or WINDOW
            engines = {name: list(_engines(name, own, length)) for name, own in subsets.items()}
            note_counts("C-MAPSS", {name: len(own) for name, own in engines.items()}, _ENGINES)
            stretches = [engine for own in engines.values() for engine in own]
            return Recordings(stretches, settled={"feature_columns": _CHANNELS})
    raise missing(root / _PLACES[0], _NEED)


def within_subsets(split: SplitSettings, domains: set[str]) -> SplitSettings:
    """Subsets that are named as the sources and for the test give their own test engines."""
    is_within = set(split.test_domains) == set(split.source_domains)
    return split.updated(test_domains=()) if is_within else split


def _engines(subset: str, files: list[File], length: int) -> Iterator[Stretch]:
    """A training engine ran until it failed. A test engine gives its last window alone."""
    train, test, rul = files
    for split, file in (("train", train), ("test", test)):
        table = _numbers(file, 2 + len(_CHANNELS))
        engines = indices_by(table[:, 0])
        lives = _numbers(rul, 1)[:, 0] if split == "test" else np.zeros(len(engines))
        if len(lives) != len(engines):
            raise InputError(
                f"{rul.path} has {len(lives)} lines for {len(engines)} engines. Copy it again."
            )
        for rows, life in zip(engines, lives, strict=True):
            rows = rows[-length:] if split == "test" else rows
            place, name = range(rows[0], rows[-1] + 1), f"{subset} {split} {table[rows[0], 0]:g}"
            # The first cycle of a young engine stands in for those before it.
            rows = np.pad(rows, (max(length - len(rows), 0), 0), "edge")
            left = np.minimum(life + table[rows[-1], 1] - table[rows, 1], _LONGEST_LIFE)
            labels = left.astype(int).astype(str)
            names = labels[-1], subset, name, split
            yield Stretch(table[rows, 2:].T, file.path, place, *names, labels=labels)


def _numbers(file: File, columns: int) -> np.ndarray:
    try:
        with file.open() as stream:
            table = pd.read_csv(stream, sep=r"\s+", header=None, dtype=np.float32).to_numpy()
    except (ValueError, *READ_ERRORS) as error:
        raise InputError(f"{file.path} is damaged ({error}). Copy it again.") from error
    if table.shape[1] != columns or not np.isfinite(table).all():
        raise InputError(f"{file.path} lacks {columns} numbers in some line. Copy it again.")
    return table
