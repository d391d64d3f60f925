"""A run's metrics in depth, from its saved predictions or on new data."""

from typing import Any

import numpy as np

from pyro_dg.datasets.examples import UNKNOWN, Examples, names_of
from pyro_dg.errors import InputError, listed
from pyro_dg.prediction.decisions.outcomes import outcomes, referral_curve
from pyro_dg.prediction.decisions.rules import Decisions, Rules
from pyro_dg.prediction.labelled import Labelled
from pyro_dg.prediction.metrics import measure_in_depth
from pyro_dg.prediction.pooling import Pool


def evaluate(labelled: Labelled, decisions: Decisions) -> dict[str, Any]:
    """All that is said of one split. With `per_group`, where groups have a class."""
    result = _evaluate_rows(labelled, decisions.per.get("input", Rules()))
    rules = decisions.per.get("group")
    pooled = labelled.by_group(rules.positive if rules else None)
    grouped = labelled.take(labelled.groups != "")
    mixed = len(Pool(grouped.domains, grouped.groups).sizes) - len(pooled)
    is_telling = rules or mixed < len(pooled) < len(labelled)
    if len(pooled) and is_telling:
        result["per_group"] = _evaluate_rows(pooled, rules or Rules()) | {"left_out": mixed}
    return result


def _evaluate_rows(rows: Labelled, rules: Rules) -> dict[str, Any]:
    metrics = measure_in_depth(rows.y, rows.p, rows.domains, rows.groups, rows.classes)
    return metrics | {"referral": referral_curve(rows), "decisions": outcomes(rows, rules)}


def labelled_as(examples: Examples, classes: tuple[str, ...]) -> tuple[Examples, np.ndarray]:
    """The labelled examples, and their indices in a run's `classes`, matched by name."""
    examples = examples.labelled()
    if not len(examples):
        raise InputError("This data has no labels to evaluate against. Use `pyro-dg predict`.")
    return examples, class_indices(examples, classes)


def class_indices(examples: Examples, classes: tuple[str, ...]) -> np.ndarray:
    """Each label's index in a run's `classes`, matched by name. UNKNOWN where there is none."""
    index = {name.casefold(): k for k, name in enumerate(classes)}
    index |= {name: k for k, name in enumerate(classes)}
    labels = names_of(examples.y, examples.classes).tolist()
    y = np.array([index.get(label, index.get(label.casefold(), UNKNOWN)) for label in labels])
    if strangers := sorted(
        {label for label, k in zip(labels, y, strict=True) if k == UNKNOWN} - {""}
    ):
        raise InputError(
            f"The run does not know these classes: {listed(strangers)}. It knows "
            f"{listed(classes)}. Rename or remove them."
        )
    return y
