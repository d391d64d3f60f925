"""Reading a run's training data again: by its schema, and split by its saved rows."""

from pathlib import Path
from typing import Any

from pyro_dg.datasets.examples import Examples, Splits
from pyro_dg.datasets.reading import read
from pyro_dg.errors import InputError
from pyro_dg.runs.config import RunConfig
from pyro_dg.runs.folder import RunFolder
from pyro_dg.runs.migrations.rows import rows_of
from pyro_dg.runs.rows import Rows
from pyro_dg.runs.saved import SavedRun


def read_own_data(
    saved: SavedRun, data: Any = None, data_dir: str | Path | None = None
) -> tuple[Examples, Splits]:
    """Before any frozen backbone. `data` is for data that has moved, or that came from Python."""
    examples, rows = find_own_data(saved.folder, saved.config, data_dir, data)
    return examples, rows.split(examples, saved.config)


def find_own_data(
    folder: RunFolder, config: RunConfig, data_dir: str | Path | None, data: Any = None
) -> tuple[Examples, Rows]:
    if (source := config.data if data is None else data) is None:
        raise InputError("This run's data was passed from Python. Pass it again, as `data`.")
    schema, seed = config.data_schema.for_own_data(), config.settings["seed"]
    examples = read(source, schema, data_dir=data_dir or config.data_dir, seed=seed)
    rows = rows_of(folder, config, examples)
    if rows is None or not rows.describe(examples):
        raise InputError(
            "The data has changed since this run began, or is not the data that the run was "
            "trained on: its inputs, labels or domains differ. Give the original."
        )
    return examples, rows
