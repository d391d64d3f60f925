"""`predictions.csv`: a row for each validation and test example."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np

from pyro_dg.datasets.examples import Examples, names_of
from pyro_dg.errors import InputError
from pyro_dg.outcomes.labelled import Labelled
from pyro_dg.prediction.predictions import Predictions
from pyro_dg.runs.config import RunConfig
from pyro_dg.runs.folder import PREDICTIONS, RunFolder
from pyro_dg.runs.saved import has_records
from pyro_dg.safe_csv import read_rows, write_rows

_LEADING_COLUMNS = ("split", "domain", "group", "true_label")


def save_predictions(folder: RunFolder, splits: Mapping[str, tuple[Examples, Predictions]]) -> None:
    header, body = ["path", "label"], list[list[Any]]()
    for split, (examples, predictions) in splits.items():
        header, *rows = predictions.rows()
        domains = names_of(examples.d, examples.domains).tolist()
        labels = predictions.outcome.label_cells(examples.y)
        leading = zip(domains, examples.groups.tolist(), labels, strict=True)
        body += [[split, *first, *rest] for first, rest in zip(leading, rows, strict=True)]
    text = io.StringIO(newline="")
    write_rows(text, [[*_LEADING_COLUMNS, *header], *body])
    folder.write_bytes(PREDICTIONS, text.getvalue().encode(errors="backslashreplace"))


def saved_predictions(folder: RunFolder) -> dict[str, np.ndarray]:
    """The columns, as text."""
    if not has_records(folder):
        raise InputError(
            f"The run in {folder.path} was exported without the predictions of its examples. Use "
            "the run that it came from, or score this one with `pyro-dg evaluate RUN --data PATH`."
        )
    with folder.reading(PREDICTIONS) as path, path.open(newline="", encoding="utf-8-sig") as file:
        columns = zip(*read_rows(file), strict=True)
        return {n: np.array(values, object if n == "path" else str) for n, *values in columns}


def saved_splits(folder: RunFolder, config: RunConfig) -> dict[str, Labelled]:
    """Under "val" and "test", if that split has labelled examples."""
    columns, splits = saved_predictions(folder), {}
    with folder.reading(PREDICTIONS):
        for split, outcome in (("val", config.problem.outcome), ("test", config.outcome)):
            if (rows := (columns["split"] == split) & (columns["true_label"] != "")).any():
                own = {name: values[rows] for name, values in columns.items()}
                splits[split] = outcome.from_table(own, own["true_label"])
    return splits
