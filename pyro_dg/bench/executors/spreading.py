"""Spreading cross-validated runs over the workers that would otherwise be idle."""

from collections.abc import Sequence
from dataclasses import replace

from pyro_dg.bench.executors.worker import Stage, Task


def spread(runs: Sequence[Task], workers: int) -> list[Task]:
    """Each task reads its data, so runs stay whole as long as there is one for each worker."""
    divisible = [run for run in runs if run.divisions > 1 and run.has_folds_left]
    last = divisible[len(divisible) - len(divisible) % workers :]
    parts = {run.name: min(run.divisions, workers // len(last)) for run in last}
    return [task for run in runs for task in _in_stages(run, parts.get(run.name, 1))]


def _in_stages(run: Task, parts: int) -> list[Task]:
    if parts == 1:
        return [run]
    begin = [] if run.has_begun else [replace(run, stage=Stage.BEGIN)]
    folds = [replace(run, stage=Stage.FOLDS, part=part, parts=parts) for part in range(parts)]
    return [*begin, *folds, replace(run, stage=Stage.FINISH)]
