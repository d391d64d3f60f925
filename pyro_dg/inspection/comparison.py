"""Runs compared on the same examples, so that what is hard for both drops out of the difference."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import numpy as np

from pyro_dg.inspection.run_inspector import RunInspector
from pyro_dg.inspection.tables import Summary
from pyro_dg.outcomes.intervals import mean_with_interval
from pyro_dg.outcomes.labelled import Labelled


def compared(
    runs: Sequence[RunInspector], examples: int | None, samples: int, thorough: bool = False
) -> list[Summary]:
    """The runs' summaries. Each but the first has `minus_first`, with None for what cannot pair."""
    summaries = [run.summary(examples=examples, samples=samples, thorough=thorough) for run in runs]
    for run, summary in zip(runs[1:], summaries[1:], strict=True):
        summary["minus_first"] = {
            "test": _test_differences(run, runs[0]),
            "bounds": _bound_differences(run, runs[0], examples, samples),
        }
    return summaries


def _test_differences(run: RunInspector, other: RunInspector) -> dict[str, Any] | None:
    test, first = run.labelled.get("test"), other.labelled.get("test")
    if not (test and first and _identity(test) == _identity(first)):
        return None
    return {"n": len(test)} | run.config.outcome.paired_differences(test, first)


def _identity(test: Labelled) -> list[Any]:
    """Without the folders, since the data may have moved between two runs."""
    files = [PurePath(path).name for path in test.paths.tolist()]
    return [test.classes, test.y.tolist(), test.domains.tolist(), files]


def _bound_differences(
    run: RunInspector, first: RunInspector, count: int | None, samples: int
) -> dict[str, Any] | None:
    """On the examples that both runs held out: another seed holds out others."""
    pair = (run, first)
    if not all(each.splits and each.probe.roles.bound for each in pair):
        return None
    if _what_is_bounded(run) != _what_is_bounded(first):
        return None
    (examples, ours), (others, theirs) = (each.bounds(count, samples) for each in pair)
    shared, here, there = np.intersect1d(examples.rows, others.rows, return_indices=True)
    if len(shared) < 2:
        return None
    differences: dict[str, Any] = {"n": len(shared)}
    for name in ours:
        gains = ours[name][here] - theirs[name][there]
        if np.isfinite(gains).all():
            difference, interval = mean_with_interval(gains, examples.groups[here])
            differences[name] = {"difference": difference, "interval": interval}
    return differences if len(differences) > len(ours) else None


def _what_is_bounded(run: RunInspector) -> tuple[Any, ...]:
    """A density depends on how its inputs were scaled, and so on the training split."""
    scaling = [values.tolist() for values in run.probe.predictor.preprocessor.state_dict().values()]
    config, is_discrete = run.config, run.probe.roles.is_discrete
    backbone = config.backbone_recipe if run.probe.predictor.frozen_backbone else None
    return config.fingerprint, config.problem.x_shape, is_discrete, backbone, scaling
