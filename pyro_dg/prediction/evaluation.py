"""A run's metrics in depth, from its saved predictions or on new data."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.reading import for_new_data, read
from pyro_dg.datasets.splitting.domains import as_meant
from pyro_dg.datasets.splitting.sources import in_domains
from pyro_dg.errors import InputError
from pyro_dg.outcomes.base import Outcome
from pyro_dg.outcomes.labelled import Labelled
from pyro_dg.outcomes.pooling import Pool
from pyro_dg.prediction.decisions.achieved import achieved_by
from pyro_dg.prediction.decisions.rules import Decisions, Rules
from pyro_dg.prediction.finished import FinishedRun
from pyro_dg.prediction.predicting import predict
from pyro_dg.prediction.predictions import Predictions
from pyro_dg.prediction.saved_predictions import SCORED, saved_splits
from pyro_dg.runs.folder import METRICS, PREDICTIONS

Domains = str | int | Iterable[str | int]
Results = dict[str, Any]


def evaluate_saved(run: FinishedRun) -> Results:
    """The run's own `val`, `test` and any `unseen`. An adapted run's were the plain run's."""
    if run.predictor.adapted:
        return {"val": None, "test": None}
    splits, metrics = saved_splits(run.folder, run.config), run.metrics
    results: dict[str, Any] = {name: None for name in SCORED if name in metrics}
    for name in results:
        if len(splits.get(name, ())) != (metrics[name] or {}).get("n", 0):
            raise run.folder.damaged(PREDICTIONS, f"{METRICS} counts other {name} examples")
    for name, rows in splits.items():
        results[name] = evaluate(run.outcome, rows, run.decisions.of_split(name))
        if count := run.config.not_scored.get(name):
            results[name]["not_scored"] = count
    if unseen := results.get("unseen"):
        results["unseen"] = metrics["unseen"] | unseen
    return results


def evaluate_examples(run: FinishedRun, examples: Examples) -> Results:
    """Encoded examples, as the run's `test`."""
    examples = examples.labelled()
    _, predictions = predict(run.predictor, run.in_chunks(examples))
    return {"val": None, "test": evaluate_predictions(run, examples, predictions)}


def evaluate_predictions(run: FinishedRun, examples: Examples, predictions: Predictions) -> Results:
    rows, deciding = run.outcome.labelled(examples, predictions.p), predictions.p_for_decisions
    for_decisions = rows if deciding is None else run.outcome.labelled(examples, deciding)
    for_decisions = replace(for_decisions, is_flagged=predictions.is_flagged[examples.is_labelled])
    return evaluate(run.outcome, rows, run.decisions, for_decisions)


def read_test_data(
    run: FinishedRun,
    data: Any,
    domains: tuple[str, ...],
    data_dir: str | Path | None,
    reading: Mapping[str, Any],
) -> tuple[Examples, np.ndarray]:
    """All of `data`, and a mask of the chosen `domains`, or of everything."""
    seed, schema = run.settings.training.seed, for_new_data(run.config.data_schema, reading)
    examples = read(data, schema, data_dir=data_dir, seed=seed)
    is_chosen = np.ones(len(examples), bool)
    if domains:
        is_chosen = in_domains(examples, as_meant(domains, examples.domains))
    if not examples.is_labelled[is_chosen].any():
        raise InputError("This data has no labels to evaluate against. Use `pyro-dg predict`.")
    return examples, is_chosen


def domain_names(domains: Any) -> tuple[str, ...]:
    named = domains.tolist() if hasattr(domains, "tolist") else domains
    return tuple(map(str, [named] if isinstance(named, str | int) else named))


def evaluate(
    outcome: Outcome,
    labelled: Labelled,
    decisions: Decisions,
    for_decisions: Labelled | None = None,
) -> dict[str, Any]:
    """All that is said of one split. With `per_group`, where groups have one label.

    `for_decisions` are the same rows at the prevalence of training, if they have another.
    """

    def of(rows: Labelled, deciding: Labelled, rules: Rules | None) -> dict[str, Any]:
        return outcome.metrics_in_depth(rows) | {
            "decisions": achieved_by(deciding, rules or Rules())
        }

    for_decisions = for_decisions or labelled
    result = of(labelled, for_decisions, decisions.per.get("input"))
    rules = decisions.per.get("group")
    pooled, deciding = (
        r.by_group(rules.positive if rules else None) for r in (labelled, for_decisions)
    )
    grouped = labelled.take(labelled.groups != "")
    mixed = len(Pool(grouped.domains, grouped.groups).sizes) - len(pooled)
    if len(pooled) and (rules or mixed < len(pooled) < len(labelled)):
        result["per_group"] = of(pooled, deciding, rules) | {"left_out": mixed}
    return result
