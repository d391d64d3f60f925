"""The report's facts of a run: what was trained on what, and with which settings."""

import json
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any

from pyro_dg.errors import listed
from pyro_dg.files import without_folders
from pyro_dg.inspection.reporting.section import Section, table
from pyro_dg.inspection.run_inspector import RunInspector
from pyro_dg.kinds import KINDS
from pyro_dg.outcomes.numbers.amounts import Amount
from pyro_dg.outcomes.numbers.outcome import Numbers
from pyro_dg.prediction import result_tables
from pyro_dg.runs.config import SplitSummary


def opening(names: Sequence[str], runs: Sequence[RunInspector]) -> Section:
    columns = list(map(_facts, runs))
    rows = [[fact, *(column[fact] for column in columns)] for fact in columns[0]]
    rows = [row for row in rows if any(row[1:])]
    remarks = [
        ("note", f"{name}: " * (len(runs) > 1) + note)
        for name, run in zip(names, runs, strict=True)
        for note in _notes(run)
    ]
    header = ["", *names] if len(runs) > 1 else []
    return Section("", tables=[table(header, rows)], remarks=remarks)


def folds(run: RunInspector) -> Iterator[Section]:
    if unseen := run.results.get("unseen"):
        yield Section("Held out in turn", " ".join(result_tables.unseen_in_words(unseen)))
    if rows := (run.metrics or {}).get("candidates"):
        caption = (
            "The simplest candidate within a standard error of the best was chosen. "
            "Yardsticks are there to compare with, and are never chosen."
        )
        compared = result_tables.candidates(rows, run.config.outcome.headline)
        yield Section("Candidates", caption, tables=[table(*compared)])


def settings(run: RunInspector, with_names: bool) -> dict[str, str]:
    """A `group_pattern` may spell out the names of people."""
    return {
        name: without_folders(value)
        if isinstance(value, str)
        else json.dumps(value, ensure_ascii=False)
        for name, value in sorted(run.config.settings.items())
        if with_names or name != "group_pattern"
    }


def _facts(run: RunInspector) -> dict[str, Any]:
    config, metrics = run.config, run.metrics
    method = [config.chosen_name, config.guide and f"guide {without_folders(config.guide)}"]
    if config.backbone_recipe:
        frozen = "frozen " * run.settings.method.freeze
        method.append(f"on {frozen}{without_folders(config.backbone_recipe['name'])}")
    return {
        "Method": ", ".join(without_folders(part) for part in method if part),
        "Data": PurePath(config.data).name if config.data else "not recorded",
        "Inputs": KINDS[config.kind].reader.describe(config.data_schema),
        "Encoder": config.chosen_encoder,
        "Classes": listed(config.classes) if config.classes else None,
        "Outcome": (numbers := config.problem.numbers) and _described(numbers),
        "Trained on": _examples(config.splits["train"]),
        "Validated on": _examples(config.splits["val"])
        or ("the training examples, held out in turn" if "unseen" in run.results else None),
        "Tested on": _examples(config.splits["test"]),
        "Epoch kept": metrics
        and f"{metrics['selected_epoch']} of {metrics['epochs']}"
        + ", by the first member" * (len(config.chosen) > 1),
    }


def _described(numbers: Numbers) -> str:
    centre, scale = (Amount(own, numbers.decimals) for own in (numbers.centre, numbers.scale))
    return f"a number, with a mean of {centre:f} and a deviation of {scale:f} in training"


def _examples(split: SplitSummary) -> str | None:
    plural = "s" * (len(split.domains) > 1)
    origin = f" from the domain{plural} {listed(split.domains)}" if split.domains else ""
    return f"{split.n:,} examples{origin}" if split.n else None


def _notes(run: RunInspector) -> Iterator[str]:
    """Those of `inspect` quote errors and commands, and so paths."""
    if run.metrics is None:
        state = "has failed" if run.folder.failure else "has not finished"
        yield f"This run {state}. It is shown as it was after {run.weights_epoch} epochs."
    if run.run and run.run.adaptation:
        yield "This run is adapted. Its figures before adapting are in the plain run's report."
    if run.run and not run.run.finished.has_records:
        yield "This run was exported without its records of examples, so some figures are left out."
    elif run.splits is None:
        yield "Only what the run has recorded is shown. For the rest, give its data with --data."
    elif run.source_split == "train" and "unseen" not in run.results:
        yield "This run has no validation data, so training data stands in for it."
