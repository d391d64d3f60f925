"""What to do next. Commands hold placeholders, since a page holds no path."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pyro_dg.inspection.reporting.periods import has_periods
from pyro_dg.inspection.reporting.verdict.basis import Basis
from pyro_dg.inspection.run_inspector import RunInspector
from pyro_dg.newdomain.checking.result import Check
from pyro_dg.newdomain.checking.shift import FEWEST_INPUTS
from pyro_dg.outcomes.base import NearChance


class Step(NamedTuple):
    text: str
    command: str


RESUME = Step("If it was stopped, continue it.", "pyro-dg resume RUN")
DIAGNOSE = Step("See what went wrong, and which setting to change.", "pyro-dg inspect RUN")
_LOOK = Step("See whether the labels and inputs were read as you meant.", "pyro-dg data DATA")
_AUTO = "pyro-dg train auto --data DATA"
_CHECK = Step(
    "Before you use it on new data, check that data. This needs no labels.",
    "pyro-dg check RUN NEW_DATA",
)
_WATCH = Step("Watch later cases for drift.", "pyro-dg check RUN NEW_DATA --fail-on-shift")
_MEASURE = Step(
    "Measure it on new cases with known answers.", "pyro-dg evaluate RUN --data NEW_DATA"
)
_EXPLAIN = Step("See whether what its answers rest on makes sense.", "pyro-dg explain RUN")
_DECIDE = Step(
    "If one class must not be missed, set a threshold for it.",
    "pyro-dg decide RUN --sensitivity 0.9 --positive CLASS",
)
_LABEL = (
    Step("Label the cases that this lists.", "pyro-dg check RUN NEW_DATA --out to_label.csv"),
    Step("Adapt the model with those labels.", "pyro-dg adapt RUN to_label.csv"),
)
_AFTER_A_CHECK = {
    "train": [Step("Label the new cases, and train with them among the sources.", _AUTO)],
    "label": _LABEL,
    "adapt": [Step("Adapt the model to the new data.", "pyro-dg adapt RUN NEW_DATA")],
    "collect": [Step(f"Collect at least {FEWEST_INPUTS} cases, and check again.", _CHECK.command)],
    "use": [Step("Use it.", "pyro-dg predict RUN NEW_DATA")],
}
"""The most cautious first."""


def for_a_plain_run(
    run: RunInspector, basis: Basis | None, checks: Sequence[Check]
) -> Iterator[Step]:
    near = {found.split: found for found in run.near_chance}
    if basis and basis.split in near:
        yield from _when_near_chance(run, near[basis.split])
        return
    yield from _after(checks) if checks else [_WATCH if has_periods(run) else _CHECK]
    if basis and basis.are_new and len(basis.scores) > 1:
        yield from [_EXPLAIN] if run.splits else []
    elif len(run.config.splits["train"].domains) > 1 and "unseen" not in run.results:
        yield Step("To learn what to expect, have each source held out in turn.", _AUTO)
    else:
        yield _MEASURE
    if basis and run.labelled and run.run and len(run.config.classes) == 2:
        yield from [] if run.run.finished.decisions.per else [_DECIDE]


def for_an_adapted_run(checks: Sequence[Check]) -> Iterator[Step]:
    if any(check.action in ("train", "label") for check in checks):
        yield from _after(checks)
    else:
        yield _MEASURE
    yield _WATCH


def _after(checks: Sequence[Check]) -> Sequence[Step]:
    actions = {check.action for check in checks}
    return next(steps for action, steps in _AFTER_A_CHECK.items() if action in actions)


def _when_near_chance(run: RunInspector, found: NearChance) -> Iterator[Step]:
    if found.ranks_well and run.labelled:
        text = "It ranks the cases better than it answers: set a threshold for the missed class."
        yield Step(text, _DECIDE.command)
    elif _fails_only_at_new_domains(run, found):
        yield from [_MEASURE] * found.is_in_doubt
        yield from _LABEL
    else:
        yield _LOOK
        if "candidates" not in (run.metrics or {}):
            yield Step("See whether any model can learn these labels.", _AUTO)


def _fails_only_at_new_domains(run: RunInspector, found: NearChance) -> bool:
    if found.split == "unseen" and not run.config.classes:
        familiar = run.results["unseen"]["familiar"]
        return bool(familiar) and not run.config.outcome.near_chance({"familiar": familiar})
    return found.split == "test" and len(run.near_chance) == 1
