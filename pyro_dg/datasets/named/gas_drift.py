"""Gas Sensor Array Drift (Vergara et al., 2012): sixteen chemical sensors over 36 months."""

import io
import re
from pathlib import Path

import numpy as np

from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.named import copies
from pyro_dg.datasets.reader import Collected
from pyro_dg.datasets.splitting.domains import renamed
from pyro_dg.datasets.splitting.settings import SplitSettings
from pyro_dg.datasets.storage.download import find
from pyro_dg.datasets.storage.listing import File, list_files
from pyro_dg.datasets.vectors.schema import VectorSchema
from pyro_dg.errors import InputError

_ROWS = (445, 1244, 1586, 161, 197, 2300, 3613, 294, 470, 3600)
_FULL_COUNTS = {f"batch{number}": rows for number, rows in enumerate(_ROWS, 1)}
FOLDS = tuple((name,) for name in _FULL_COUNTS)[2:]
_FEATURES = 128
_PLACES = ("gas_drift", "gas-drift", "gas_drift.zip")
_NEED = "batch1.dat to batch10.dat, or their zip, from https://archive.ics.uci.edu/dataset/270"


def collect(root: Path, schema: VectorSchema, seed: int) -> Collected:
    for place in find(root, *_PLACES):
        files = {file.name.lower(): file for file in list_files(place, [])}
        batches = [name for name in _FULL_COUNTS if f"{name}.dat" in files]
        if batches:
            parts = [_read_batch(files[f"{batch}.dat"], batch, schema) for batch in batches]
            collected = Collected(Examples.joined(parts))
            counts = copies.domain_counts(collected)
            copies.note_counts("Gas Sensor Array Drift", counts, _FULL_COUNTS)
            return collected
    raise copies.missing(root / _PLACES[0], _NEED)


def _read_batch(file: File, batch: str, schema: VectorSchema) -> Examples:
    """A line is `class;concentration 1:value ... 128:value`. Some copies lack the concentration."""
    from sklearn.datasets import load_svmlight_file  # slow to import

    with file.open() as stream:
        text = stream.read()
    if schema.outcome == "number" and b";" not in text:
        raise InputError(f"{file.path} has no concentrations. Put in its place {_NEED}.")
    lines = io.BytesIO(re.sub(rb"\b\d+;" if schema.outcome == "number" else rb";\S*", b"", text))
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


def with_batch_names(split: SplitSettings, domains: set[str]) -> SplitSettings:
    """A batch may be named by its number alone."""
    return renamed(split, lambda names: tuple(f"batch{n}" if n.isdigit() else n for n in names))
