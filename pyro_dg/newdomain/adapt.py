"""`adapt`, `predict --adapt` and `evaluate --adapt`."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pyro_dg.console import log
from pyro_dg.datasets.examples import Examples, indices_by
from pyro_dg.errors import InputError
from pyro_dg.guides.amortized import AmortizedGuide
from pyro_dg.models.new_domain import NewDomainModel
from pyro_dg.newdomain.adaptation import files
from pyro_dg.newdomain.adaptation.embedded import EmbeddedInputs, continued, with_earlier
from pyro_dg.newdomain.adaptation.findings import summary
from pyro_dg.newdomain.adaptation.fitting import Adaptation, answers_of, as_batch
from pyro_dg.newdomain.adaptation.numbers import fitting as number_fitting
from pyro_dg.newdomain.adaptation.own_guides import GuideLike
from pyro_dg.newdomain.inferring import (
    Infer,
    findings_of,
    inference_of,
    refuse_options_of_classes,
    with_known_shares,
)
from pyro_dg.newdomain.labelling import split_off_answers
from pyro_dg.newdomain.of_run import (
    earlier_inputs,
    either_model_of,
    embedded_inputs,
    monitor_of,
    number_model_of,
    require_adaptable,
    source_model_of,
)
from pyro_dg.outcomes.classes.metrics import overall_metrics
from pyro_dg.outcomes.labelled import Labelled, widened
from pyro_dg.outcomes.numbers import metrics as number_metrics
from pyro_dg.prediction.decisions.rules import Decisions
from pyro_dg.prediction.evaluation import evaluate, evaluate_predictions
from pyro_dg.prediction.finished import FinishedRun
from pyro_dg.prediction.loading import with_weights
from pyro_dg.prediction.own_data import OwnData, past_frozen_backbone
from pyro_dg.prediction.predictions import Predictions
from pyro_dg.runs.claiming import for_writing
from pyro_dg.runs.folder import TEST_EMBEDDINGS, RunFolder, fresh_folder
from pyro_dg.runs.outputs import paths_in, require_room_for_run

SAW = "the unlabelled inputs of each test domain, a domain at a time"
_ADAPTED = re.compile(r"(-adapted(-\d+)?)+$")


def adapt(
    run: FinishedRun,
    inputs: Any,
    reading: Mapping[str, Any],
    *,
    out: str | Path | None,
    overwrite: bool,
    class_prior: Mapping[Any, float] | None,
    labels: str | Path | None,
    guide: GuideLike | None,
    batch_size: int | None,
    own_data: OwnData,
) -> FinishedRun:
    """To `inputs`, and to all that the run has been adapted to before."""
    if out is not None:
        sources = run.sources(run.path, inputs, own_data.data)
        require_room_for_run(RunFolder(out), overwrite, sources)
    infer = inference_of(run, own_data, class_prior, guide)
    inputs, answers = split_off_answers(inputs, run, reading, labels)
    stored, monitor = run.read(inputs, reading), monitor_of(run, own_data)
    embedded, _ = embedded_inputs(run, monitor.over(stored) if monitor else stored, batch_size)
    require_adaptable(run, embedded := answers.applied_to(embedded))
    seen = embedded.numbered()
    if earlier := earlier_inputs(run):
        seen = continued(earlier, seen)
    adaptation = infer(seen)

    p = adaptation.p[seen.rows_of(embedded)]
    shifts = monitor.shifts(embedded.domains, p) if monitor else {}
    found = findings_of(run, adaptation, {d: s.distance for d, s in shifts.items()})
    found["adapted_to"] = list(dict.fromkeys(map(str, paths_in(*run.adapted_to, inputs))))
    head = adaptation.head()
    plain = {k: v for k, v in run.predictor.state_dict().items() if not k.startswith("adapted.")}
    weights = plain | head.state_dict(prefix="adapted.")
    name = _ADAPTED.sub("", run.path.resolve().name)
    folder = fresh_folder(f"{name}-adapted") if out is None else RunFolder(out)
    with for_writing(folder, overwrite) as new:
        files.write_adapted_run(run.folder, new, weights, adaptation, found)
        if monitor:
            monitor.including(embedded.domains, p).write(new)
    return with_weights(replace(run.saved, folder=folder), str(run.predictor.device), weights)


def predict_adapted(
    run: FinishedRun,
    stored: Iterable[Examples],
    labels_only: bool,
    batch_size: int | None,
    class_prior: Mapping[Any, float] | None,
) -> Predictions:
    """Each domain of the inputs by an adaptation to it alone."""
    infer = inference_of(run, class_prior=class_prior)
    embedded, plain = embedded_inputs(run, stored, batch_size, labels_only)
    require_adaptable(run, embedded)
    p, for_decisions, found = _each_domain(run, embedded, infer, earlier_inputs(run))
    log.info(summary(found))
    if not run.config.classes:
        return replace(plain, p=p)
    shares = dict(zip(run.config.classes, p.mean(0).tolist(), strict=True))
    return replace(plain, p=p, p_for_decisions=for_decisions, class_prior=shares)


def new_domain(
    run: FinishedRun, stored: Iterable[Examples], class_prior: Mapping[Any, float] | None
) -> tuple[Any, Any]:
    """The inputs as one domain. A model of classes has the amortized guide's answer as `start`."""
    embedded, _ = embedded_inputs(run, stored)
    require_adaptable(run, embedded)
    if not run.config.classes:
        refuse_options_of_classes(class_prior, None)
        return number_model_of(run).model(), number_fitting.as_batch(embedded)
    prior = with_known_shares(run, source_model_of(run), class_prior).prior
    model, batch = NewDomainModel(prior), as_batch(prior, embedded)
    model.start = AmortizedGuide(model).infer(batch).posterior
    return model, batch


def evaluate_examples(run: FinishedRun, examples: Examples, own_data: OwnData) -> dict[str, Any]:
    """The plain figures as `test`, and beside them the `adapted` ones."""
    either_model_of(run, own_data)
    embedded, own = embedded_inputs(run, run.in_chunks(examples))
    test = evaluate_predictions(run, examples, own)
    return {"val": None, "test": test, "adapted": _evaluate(run, embedded, examples.groups)}


def evaluate_own_test(run: FinishedRun, own_data: OwnData) -> dict[str, Any]:
    if run.metrics["test"] is None or run.predictor.adapted:
        raise InputError(
            "This run is adapted, or has no labelled test data. Name some with --data."
        )
    either_model_of(run, own_data)
    if run.folder.has(TEST_EMBEDDINGS):
        return _evaluate(run, *files.read_test_embeddings(run.folder, run.outcome))
    test = past_frozen_backbone(own_data.splits(run.saved, "adapt"), run.predictor).test
    embedded = files.embed(run.predictor, either_model_of(run), test)
    if numbers := run.config.problem.numbers:
        embedded = replace(embedded, y=numbers.standardized(test.values))
    return _evaluate(run, embedded, test.groups)


def own_test_metrics(run: FinishedRun) -> dict[str, Any] | None:
    """The overall figures of `evaluate_own_test`, if the run's folder is enough for them."""
    if run.metrics["test"] is None or not run.folder.has(TEST_EMBEDDINGS):
        return None
    rows, *_ = _scored(run, *files.read_test_embeddings(run.folder, run.outcome))
    if not rows.classes:
        return number_metrics.overall_metrics(rows.y, rows.p)
    shares = {"majority_share": majority_share(rows.y), "classes": len(np.unique(rows.y))}
    return overall_metrics(rows.y, rows.p) | shares


def _evaluate(run: FinishedRun, embedded: EmbeddedInputs, groups: np.ndarray) -> dict[str, Any]:
    rows, for_decisions, found = _scored(run, embedded, groups)
    if not rows.classes:  # their decisions describe the plain run's intervals
        return evaluate(run.outcome, rows, Decisions()) | {"saw": SAW, "found": found}
    figures = evaluate(run.outcome, rows, run.decisions, for_decisions)
    for name, own in figures["by_domain"].items():
        own["majority_share"] = majority_share(rows.y[rows.domains == name])
    return figures | {"majority_share": majority_share(rows.y), "saw": SAW, "found": found}


def majority_share(y: np.ndarray) -> float:
    """The accuracy of always giving the commonest class, which adapting can collapse to."""
    return float(np.bincount(y).max() / len(y))


def _scored(
    run: FinishedRun, embedded: EmbeddedInputs, groups: np.ndarray
) -> tuple[Labelled, Labelled, dict[str, Any]]:
    """The labels are scored. They, and any earlier ones, are never adapted to."""
    *both, found = _each_domain(run, embedded.without_labels(), inference_of(run), None)
    classes, y = run.config.scored_classes, embedded.y
    if numbers := run.config.problem.numbers:
        y = numbers.in_units(y)
    else:
        both = [widened(p, classes) for p in both]
    rows, for_decisions = (
        Labelled(y, p, embedded.domains, groups, embedded.paths, classes).take(embedded.is_labelled)
        for p in both
    )
    return rows, for_decisions, found


def _each_domain(
    run: FinishedRun, embedded: EmbeddedInputs, infer: Infer, earlier: EmbeddedInputs | None
) -> tuple[np.ndarray, np.ndarray, dict[str, Any]]:
    """The predictions at each domain's own prevalence, and those at that of training."""
    domains, answers, each = indices_by(embedded.domains), [], []
    for rows in domains:
        inputs = embedded.take(rows)
        seen = with_earlier(inputs, earlier, is_alone=len(domains) == 1)
        adaptation = infer(seen)
        own = deciding = adaptation.p[seen.rows_of(inputs)]
        if isinstance(adaptation, Adaptation) and run.decisions.per:
            head = adaptation.head()
            deciding = head.at_trained_shares(answers_of(head, inputs)).numpy()
        answers.append(np.array([own, deciding], np.float32 if run.config.classes else float))
        each.append(findings_of(run, adaptation))
    p, for_decisions = np.concatenate(answers, 1)[:, np.argsort(np.concatenate(domains))]
    summed = {name: sum(one[name] for one in each) for name in ("inputs", "labelled", "changed")}
    lists = {n: [v for one in each for v in one[n]] for n in ("parts", "worth_labelling")}
    return p, for_decisions, each[0] | summed | lists
