"""A run's metrics in depth, from its saved predictions or on new data."""

from typing import Any

import numpy as np

from pyro_dg.datasets.examples import UNKNOWN, Examples, names_of
from pyro_dg.errors import InputError, listed
from pyro_dg.prediction.metrics import measure_in_depth
from pyro_dg.runs.folder import PREDICTIONS, RunFolder
from pyro_dg.safe_csv import read_rows


def saved_predictions(folder: RunFolder) -> dict[str, np.ndarray]:
    """The columns of `predictions.csv`, as text."""
    with folder.reading(PREDICTIONS) as path, path.open(newline="", encoding="utf-8-sig") as file:
        columns = zip(*read_rows(file), strict=True)
        return {name: np.array(values, dtype=str) for name, *values in columns}


def evaluate_saved(folder: RunFolder, classes: tuple[str, ...]) -> dict[str, Any]:
    """For the validation and test splits; None for one without labelled examples."""
    columns = saved_predictions(folder)
    results: dict[str, Any] = {"val": None, "test": None}
    with folder.reading(PREDICTIONS):
        for split in results:
            rows = (columns["split"] == split) & (columns["true_label"] != "")
            if rows.any():
                y = np.array([classes.index(label) for label in columns["true_label"][rows]])
                p = np.stack([columns[f"p_{name}"][rows] for name in classes], 1).astype(np.float32)
                domains, groups = columns["domain"][rows], columns["group"][rows]
                results[split] = measure_in_depth(y, p, domains, groups, classes)
    return results


def labelled_as(examples: Examples, classes: tuple[str, ...]) -> tuple[Examples, np.ndarray]:
    """The labelled examples, and their indices in a run's `classes`, matched by name."""
    examples = examples.take(examples.y != UNKNOWN)
    if not len(examples):
        raise InputError("This data has no labels to evaluate against. Use `pyro-dg predict`.")
    index = {name.casefold(): k for k, name in enumerate(classes)}
    index |= {name: k for k, name in enumerate(classes)}
    labels = names_of(examples.y, examples.classes).tolist()
    y = np.array([index.get(label, index.get(label.casefold(), UNKNOWN)) for label in labels])
    if strangers := sorted({label for label, k in zip(labels, y, strict=True) if k == UNKNOWN}):
        raise InputError(
            f"The run does not know these classes: {listed(strangers)}. It knows "
            f"{listed(classes)}. Rename or remove them."
        )
    return examples, y
