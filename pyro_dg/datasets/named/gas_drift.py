"""Gas Sensor Array Drift (Vergara et al., 2012): sixteen chemical sensors over 36 months."""

import io
import re
from pathlib import Path

import numpy as np

from pyro_dg.datasets.dataset import Dataset
from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.named import copies
from pyro_dg.datasets.settings import DataSettings
from pyro_dg.datasets.storage.download import find
from pyro_dg.datasets.storage.listing import File, list_files
from pyro_dg.errors import InputError

_ROWS = (445, 1244, 1586, 161, 197, 2300, 3613, 294, 470, 3600)
_FULL_COUNTS = {f"batch{number}": rows for number, rows in enumerate(_ROWS, 1)}
FOLDS = tuple((name,) for name in _FULL_COUNTS)[2:]
_FEATURES = 128
_PLACES = ("gas_drift", "gas-drift", "gas_drift.zip")
_NEED = "batch1.dat to batch10.dat, or their zip, from https://archive.ics.uci.edu/dataset/270"


def read(root: Path, settings: DataSettings, seed: int) -> Dataset:
    for place in find(root, *_PLACES):
        files = {file.name.lower(): file for file in list_files(place, [])}
        batches = [name for name in _FULL_COUNTS if f"{name}.dat" in files]
        if batches:
            examples = Examples.joined([_read_batch(files[f"{b}.dat"], b) for b in batches])
            copies.note_counts(
                "Gas Sensor Array Drift", copies.domain_counts(examples), _FULL_COUNTS
            )
            return Dataset(examples, _with_batch_names(settings))
    raise copies.missing(root / _PLACES[0], _NEED)


def _read_batch(file: File, batch: str) -> Examples:
    """A line is `class;concentration 1:value ... 128:value`. Some copies lack the concentration."""
    from sklearn.datasets import load_svmlight_file  # slow to import

    with file.open() as stream:
        lines = io.BytesIO(re.sub(rb";\S*", b"", stream.read()))
    try:
        x, y = load_svmlight_file(lines, n_features=_FEATURES, zero_based=False, dtype=np.float32)
    except ValueError as error:
        raise InputError(f"{file.path} is damaged ({error}). Copy it again.") from error
    return Examples.from_names(
        x.toarray(),
        "vector",
        labels=[f"{label:g}" for label in y],
        domains=[batch] * len(y),
        paths=[f"{file.name}#{row + 1}" for row in range(len(y))],
    )


def _with_batch_names(settings: DataSettings) -> DataSettings:
    """A batch may be named by its number alone."""
    named = {
        setting: tuple(f"batch{name}" if name.isdigit() else name for name in names)
        for setting in ("test_domains", "source_domains", "val_domains")
        if (names := getattr(settings, setting))
    }
    return settings.model_copy(update=named)
