"""`predictions.csv`: a row for each example that the run's networks, or a fold's, held out."""

import io
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pyro_dg.datasets.examples import Examples, names_of
from pyro_dg.errors import InputError
from pyro_dg.outcomes.labelled import Labelled
from pyro_dg.prediction.predictions import Predictions
from pyro_dg.runs.config import RunConfig
from pyro_dg.runs.folder import METRICS, PREDICTIONS, RunFolder
from pyro_dg.runs.saved import has_records, read_metrics
from pyro_dg.safe_csv import read_rows, write_rows

SCORED = ("val", "unseen", "test")
"""The splits that a run may have figures of. "unseen" are the sources, as folds predicted them."""
_LEADING_COLUMNS = ("split", "domain", "group", "true_label")


def save_predictions(folder: RunFolder, splits: Mapping[str, tuple[Examples, Predictions]]) -> None:
    header, body = ["path", "label"], list[list[Any]]()
    for split, (examples, predictions) in splits.items():
        own, *rows = predictions.rows()
        header = max(header, own, key=len)  # folds give no topics, which come last
        domains = names_of(examples.d, examples.domains).tolist()
        labels = predictions.outcome.label_cells(examples)
        leading = zip(domains, examples.groups.tolist(), labels, strict=True)
        body += [[split, *first, *rest] for first, rest in zip(leading, rows, strict=True)]
    text = io.StringIO(newline="")
    header = [*_LEADING_COLUMNS, *header]
    write_rows(text, [header, *(row + [""] * (len(header) - len(row)) for row in body)])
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
    """Under each of SCORED that has labelled examples."""
    columns, splits = saved_predictions(folder), {}
    with folder.reading(PREDICTIONS):
        for split in SCORED:
            outcome = config.outcome if split == "test" else config.problem.outcome
            if (rows := (columns["split"] == split) & (columns["true_label"] != "")).any():
                own = {name: values[rows] for name, values in columns.items()}
                splits[split] = outcome.from_table(own, own["true_label"])
                if "flag" in own:
                    splits[split] = replace(splits[split], is_flagged=own["flag"] != "")
    return splits


def calibration_split(config: RunConfig) -> str:
    """The one that the temperature and any decisions are fitted on."""
    return "unseen" if config.settings.get("cross_validate") else "val"


def calibration_rows(folder: RunFolder, config: RunConfig) -> Labelled | None:
    rows = saved_splits(folder, config).get(split := calibration_split(config))
    if rows is None or split == "val":
        return rows
    metrics = read_metrics(folder)
    with folder.reading(METRICS):
        weights = domain_weights(metrics.get("before_adapting", metrics)["unseen"])
    rows = replace(rows, domain_weights=weights)
    if not rows.classes:
        return rows
    # The run has learnt the classes that a fold lacked, to which that fold gave no probability.
    return rows.take(rows.p[np.arange(len(rows)), rows.y] > 0)


def domain_weights(unseen: Mapping[str, Any]) -> dict[str, float]:
    """A held-out domain counts by how much its fold trained on, and not by its own size.

    Otherwise the largest would decide, though its fold is the least like the final model.
    """
    return {name: fold["n_train"] for fold in unseen["folds"] for name in fold["domains"]}
