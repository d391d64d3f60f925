"""Reading a run's training data again: by its schema, and split by its saved rows."""

from pathlib import Path
from typing import Any

from pyro_dg.datasets.examples import Examples, Splits
from pyro_dg.errors import InputError
from pyro_dg.kinds.reading import read
from pyro_dg.runs.migrations.rows import rows_of
from pyro_dg.runs.saved import SavedRun


def read_own_data(
    saved: SavedRun, data: Any = None, data_dir: str | Path | None = None
) -> tuple[Examples, Splits]:
    """Before any frozen backbone. `data` is for data that has moved, or that came from Python."""
    config, seed = saved.config, saved.settings.training.seed
    source, data_dir = config.data if data is None else data, data_dir or config.data_dir
    examples = read(source, config.data_schema.for_own_data(), data_dir=data_dir, seed=seed)
    rows = rows_of(saved.folder, config, examples)
    if rows is None or not rows.describe(examples):
        raise InputError(
            "The data has changed since this run began, or is not the data that the run was "
            "trained on: its inputs, labels or domains differ. Give the original."
        )
    return examples, rows.split(examples, config)
