"""`adapt`, `predict --adapt` and `evaluate --adapt`."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pyro_dg.console import log
from pyro_dg.datasets.examples import UNKNOWN, Examples, indices_by
from pyro_dg.datasets.reader import CHUNK
from pyro_dg.errors import InputError
from pyro_dg.newdomain.adaptation import files
from pyro_dg.newdomain.adaptation.embedded import EmbeddedInputs, continued, keys_of
from pyro_dg.newdomain.adaptation.findings import cautions, findings, summary
from pyro_dg.newdomain.adaptation.fitting import Adaptation
from pyro_dg.newdomain.adaptation.source_model import SourceModel
from pyro_dg.newdomain.adaptation.svi import GuideMaker, by_svi
from pyro_dg.newdomain.of_run import adaptation_of, monitor_of, require_adaptable, source_model_of
from pyro_dg.outcomes.classes.metrics import overall_metrics
from pyro_dg.outcomes.classes.prior_shift import complete_prior
from pyro_dg.outcomes.labelled import Labelled, widened
from pyro_dg.prediction.evaluation import evaluate
from pyro_dg.prediction.finished import FinishedRun
from pyro_dg.prediction.loading import with_weights
from pyro_dg.prediction.own_data import OwnData, past_frozen_backbone
from pyro_dg.prediction.predicting import predict
from pyro_dg.prediction.predictions import Predictions
from pyro_dg.prediction.predictor import BATCH_SIZE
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
    guide: GuideMaker | str | None,
    batch_size: int,
    own_data: OwnData,
) -> FinishedRun:
    """To `inputs`, and to all that the run has been adapted to before."""
    if out is not None:
        sources = run.sources(run.path, inputs, own_data.data)
        require_room_for_run(RunFolder(out), overwrite, sources)
    source_model = _with_known_shares(run, source_model_of(run, own_data), class_prior)
    stored, monitor = run.read(inputs, reading), monitor_of(run, own_data)
    embedded, _ = _embed(run, monitor.over(stored) if monitor else stored, batch_size)
    require_adaptable(run, embedded)
    seen = embedded.numbered()
    if earlier := _earlier_inputs(run):
        seen = continued(earlier, seen)
    solve = None if guide is None else partial(by_svi, guide)
    adaptation = Adaptation.fitted(source_model, seen, solve)

    found = findings(adaptation, run.config.classes)
    found["adapted_to"] = list(dict.fromkeys(map(str, paths_in(run.adapted_to, inputs))))
    weights = run.predictor.state_dict() | adaptation.head().state_dict(prefix="adapted.")
    name = _ADAPTED.sub("", run.path.resolve().name)
    folder = fresh_folder(f"{name}-adapted") if out is None else RunFolder(out)
    with for_writing(folder, overwrite) as new:
        files.write_adapted_run(run.folder, new, weights, adaptation, found)
        if monitor:
            monitor.including(embedded.domains, adaptation.probabilities(embedded)).write(new)
    for caution in cautions(found):
        log.warning(caution)
    return with_weights(replace(run.saved, folder=folder), str(run.predictor.device), weights)


def predict_adapted(
    run: FinishedRun,
    stored: Iterable[Examples],
    labels_only: bool,
    batch_size: int,
    class_prior: Mapping[Any, float] | None,
) -> Predictions:
    """Each domain of the inputs by an adaptation to it alone."""
    source_model = _with_known_shares(run, source_model_of(run), class_prior)
    embedded, plain = _embed(run, stored, batch_size, labels_only)
    require_adaptable(run, embedded)
    p, found = _each_domain(run, embedded, source_model, _earlier_inputs(run))
    log.info(summary(found))
    shares = dict(zip(run.config.classes, p.mean(0).tolist(), strict=True))
    return replace(plain, p=p, class_prior=shares)


def evaluate_examples(run: FinishedRun, examples: Examples, own_data: OwnData) -> dict[str, Any]:
    """The plain figures as `test`, and beside them the `adapted` ones."""
    source_model_of(run, own_data)
    embedded, plain = _embed(run, examples.in_chunks(CHUNK), BATCH_SIZE)
    test = evaluate(run.outcome, run.outcome.labelled(examples, plain.p), run.decisions)
    return {"val": None, "test": test, "adapted": _evaluate(run, embedded, examples.groups)}


def evaluate_own_test(run: FinishedRun, own_data: OwnData) -> dict[str, Any]:
    if run.metrics["test"] is None:
        raise InputError("This run has no labelled test data. Name some with --data.")
    source_model = source_model_of(run, own_data)
    if run.folder.has(TEST_EMBEDDINGS):
        return _evaluate(run, *files.read_test_embeddings(run.folder, run.config.scored_classes))
    test = past_frozen_backbone(own_data.splits(run.saved, "adapt"), run.predictor).test
    return _evaluate(run, files.embed(run.predictor, source_model, test), test.groups)


def own_test_metrics(run: FinishedRun) -> dict[str, Any] | None:
    """The overall figures of `evaluate_own_test`, if the run's folder is enough for them."""
    if run.metrics["test"] is None or not run.folder.has(TEST_EMBEDDINGS):
        return None
    rows, _ = _scored(run, *files.read_test_embeddings(run.folder, run.config.scored_classes))
    return overall_metrics(rows.y, rows.p)


def _evaluate(run: FinishedRun, embedded: EmbeddedInputs, groups: np.ndarray) -> dict[str, Any]:
    rows, found = _scored(run, embedded, groups)
    return evaluate(run.outcome, rows, run.decisions) | {"saw": SAW, "found": found}


def _scored(
    run: FinishedRun, embedded: EmbeddedInputs, groups: np.ndarray
) -> tuple[Labelled, dict[str, Any]]:
    """The labels are scored. They, and any earlier ones, are never adapted to."""
    p, found = _each_domain(run, embedded.without_labels(), source_model_of(run), None)
    classes = run.config.scored_classes
    p = widened(p, classes)
    rows = Labelled(embedded.y, p, embedded.domains, groups, embedded.paths, classes)
    return rows.take(embedded.y != UNKNOWN), found


def _earlier_inputs(run: FinishedRun) -> EmbeddedInputs | None:
    adaptation = adaptation_of(run)
    return adaptation.embedded if adaptation else None


def _embed(
    run: FinishedRun, stored: Iterable[Examples], batch_size: int, labels_only: bool = True
) -> tuple[EmbeddedInputs, Predictions]:
    """A row for each input, with its label if it has one, and the run's own predictions."""
    keys, labels = [], []

    def noted() -> Iterator[Examples]:
        for chunk in stored:
            keys.append(keys_of(chunk.inputs()))
            labels.append(run.outcome.encode(chunk).y)
            yield chunk

    embedder = source_model_of(run).embedder
    outputs, predictions = predict(run.predictor, noted(), labels_only, batch_size, embedder)
    columns = {"y": np.concatenate(labels), "keys": np.concatenate(keys)}
    columns |= {
        "domains": np.asarray(predictions.domains),
        "paths": np.array(predictions.paths, object),
    }
    return files.as_embedded(outputs, **columns), predictions


def _each_domain(
    run: FinishedRun,
    embedded: EmbeddedInputs,
    source_model: SourceModel,
    earlier: EmbeddedInputs | None,
) -> tuple[np.ndarray, dict[str, Any]]:
    p, each = np.zeros_like(embedded.log_p), []
    domains = indices_by(embedded.domains)
    for rows in domains:
        inputs = embedded.take(rows)
        seen = inputs.numbered()
        if earlier:
            seen = continued(earlier, seen, is_alone=len(domains) == 1)
            seen = seen.take(seen.domains == inputs.domains[0])
        adaptation = Adaptation.fitted(source_model, seen)
        p[rows] = adaptation.probabilities(inputs)
        each.append(findings(adaptation, run.config.classes))
    summed = {name: sum(one[name] for one in each) for name in ("inputs", "labelled", "changed")}
    lists = {n: [v for one in each for v in one[n]] for n in ("parts", "worth_labelling")}
    found = each[0] | summed | lists
    for caution in cautions(found):
        log.warning(caution)
    return p, found


def _with_known_shares(
    run: FinishedRun, source_model: SourceModel, class_prior: Mapping[Any, float] | None
) -> SourceModel:
    if class_prior is None:
        return source_model
    trained = dict(zip(run.config.classes, source_model.trained_shares.tolist(), strict=True))
    return replace(source_model, known_shares=complete_prior(class_prior, trained))
