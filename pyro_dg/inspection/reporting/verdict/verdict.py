"""The verdict on one run, in a clinician's words: a domain is a site, and an example a case."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pyro_dg.inspection.reporting.new_domain import Checked
from pyro_dg.inspection.reporting.verdict import of_classes, of_numbers, steps
from pyro_dg.inspection.reporting.verdict.statement import Remark, Verdict
from pyro_dg.inspection.run_inspector import RunInspector
from pyro_dg.inspection.tables import Summary


def verdict_on(
    run: RunInspector, summary: Summary, checked: Checked | None, adaptation: dict[str, Any] | None
) -> Verdict:
    if run.run is None:
        return _unfinished(run)
    checks = checked.checks if checked else []
    if checked and checked.is_of_the_test and "test" in run.results:
        checks = []  # measured figures say more
    of = of_classes if run.config.classes else of_numbers
    verdict = of.adapted_run(run, adaptation, checks) if adaptation else of.plain_run(run, checks)
    return replace(verdict, remarks=[*verdict.remarks, *_of_the_training(run, summary)])


def _unfinished(run: RunInspector) -> Verdict:
    state, step = (
        ("failed", steps.DIAGNOSE) if run.folder.failure else ("not finished", steps.RESUME)
    )
    basis = f"Nothing has been scored. The rest shows the run after {run.weights_epoch} epochs."
    return Verdict("fault", f"Do not use this model: its training has {state}.", basis, [step])


def _of_the_training(run: RunInspector, summary: Summary) -> Iterator[Remark]:
    choice = run.config.encoder_choice if run.config.problem.kind == "image" else None
    if choice and not (choice.scores or run.settings.method.is_pretrained):
        yield "caution", f"It had to learn these images from scratch. {choice.reason}"
    if run.probe.predictor.transductive_sites:
        yield "note", "These figures are adapted: the model saw each site's inputs, without labels."
    if count := sum(fault["kind"] != "near_chance" for fault in summary["diagnoses"]):
        findings = f"{count} technical findings" if count > 1 else "a technical finding"
        yield "note", f"“Inside the model” has {findings} on its training."
