"""Evaluating on data that may include what the run has learnt from."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from pyro_dg.datasets.examples import Examples
from pyro_dg.exposure.lineage import lineage_of, own_examples
from pyro_dg.exposure.matching import Matcher
from pyro_dg.prediction.evaluation import Results, evaluate_examples
from pyro_dg.prediction.finished import FinishedRun


def scored_apart(
    run: FinishedRun,
    whole: Examples,
    is_chosen: np.ndarray,
    data_dir: str | Path | None,
    score: Callable[[FinishedRun, Examples], Results],
) -> Results:
    """`score` the chosen examples that are new to the run. The others go under `trained_on`."""

    own, *others = lineage_of(run.folder, run.config, whole, data_dir)
    examples = run.outcome.encode(whole.take(is_chosen))
    matcher = Matcher(examples, run.settings.data.split)
    is_known = matcher.known(own, inputs=partial(own_examples, run.folder, run.config, data_dir))
    for rows in others:
        is_known = is_known | matcher.known(rows)
    new, known = examples.take(~is_known), examples.take(is_known)
    results = score(run, new) if new.is_labelled.any() else {"val": None, "test": None}
    if known.is_labelled.any():
        results["trained_on"] = evaluate_examples(run, known)["test"]
    return results
