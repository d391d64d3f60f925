"""After the last epoch: calibrate the selected weights, test them once, and write the results."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from pyro_dg.datasets.examples import Examples, names_of
from pyro_dg.datasets.reader import chunk_size
from pyro_dg.errors import RunError
from pyro_dg.kinds import KINDS
from pyro_dg.newdomain.adaptation.files import save_test_embeddings
from pyro_dg.newdomain.adaptation.numbers.held_out import HeldOutDomain
from pyro_dg.newdomain.adaptation.numbers.source_model import NumberSourceModel
from pyro_dg.newdomain.checking.reference import Reference
from pyro_dg.newdomain.preparing import fit_number_model, fit_source_model, integrate_domain
from pyro_dg.outcomes.base import Outcome
from pyro_dg.outcomes.labelled import row_weights
from pyro_dg.prediction.decisions.fitting import width_percentiles
from pyro_dg.prediction.predictions import Predictions
from pyro_dg.prediction.predictor import Outputs, Predictor
from pyro_dg.prediction.saved_predictions import domain_weights, save_predictions
from pyro_dg.runs.checkpoint import Position
from pyro_dg.runs.folder import METRICS, MODEL, RunFolder
from pyro_dg.training.fit.selection import training_sample
from pyro_dg.training.fit.stacking import stack_linear
from pyro_dg.training.setup.experiment import Experiment

STYLES_REMEMBERED = 1024
WIDTHS_MEASURED = 4096
EPOCHS_COUNTED = 5
MOST_TEST_EMBEDDINGS = 50_000


@dataclass(frozen=True)
class Unseen:
    """The sources, each as the fold that held it out has predicted it."""

    examples: Examples
    logits: np.ndarray
    """Before any calibration."""
    is_usual: np.ndarray
    """False where an input has values that its fold found wild."""
    details: dict[str, Any]
    """For `metrics.json`, beside the figures."""
    spreads: np.ndarray | None
    """As in `Reference`, from the folds' validation data."""
    domains: Sequence[HeldOutDomain] = ()
    """Samples of them, where the outcome is a number."""
    table: list[dict[str, Any]] | None = None
    """That of `auto`."""

    @property
    def weights(self) -> np.ndarray:
        domains = names_of(self.examples.d, self.examples.domains)
        return self.is_usual * row_weights(domains, domain_weights(self.details))


def fit_heads(experiment: Experiment) -> None:
    """What the logits pass through before they are calibrated."""
    experiment.predictor.calibration.fit_prior(_as_drawn(experiment))
    if experiment.mixing_weight:
        integrate_domain(experiment.predictor, experiment.splits.train, experiment.mixing_weight)
    if experiment.settings.training.stack_linear:
        stack_linear(experiment.predictor, experiment.splits.train)


def finish(
    experiment: Experiment,
    outcome: Outcome,
    folder: RunFolder,
    position: Position,
    unseen: Unseen | None = None,
) -> None:
    """`outcome` also knows the labels that only the test data has."""
    predictor, splits = experiment.predictor, experiment.splits
    predictor.remember_styles(training_sample(experiment, STYLES_REMEMBERED))
    fit_heads(experiment)

    outputs: dict[str, Outputs] = {}
    if unseen:
        outputs["unseen"] = _calibrate(
            predictor, unseen.examples, Outputs(unseen.logits), unseen.weights
        )
    if len(splits.val):
        uncalibrated = _finite(predictor.outputs(splits.val), "val", folder)
        outputs["val"] = calibrate(predictor, splits.val, uncalibrated)
    source_model = (
        fit_source_model(predictor, splits)
        if outcome.classes
        else fit_number_model(predictor, splits, unseen.domains if unseen else ())
    )
    if len(test := splits.test):
        if predictor.frozen_backbone is None:
            [test] = predictor.preprocessor.noting_oddities([test], "the test data")
        is_kept = len(test) <= MOST_TEST_EMBEDDINGS
        embed = source_model.embedder if source_model and is_kept else None
        outputs["test"] = _finite(predictor.outputs(test, embed=embed), "test", folder)
        if embed:
            save_test_embeddings(outputs["test"], test, folder)

    folder.write_tensors(MODEL, predictor.state_dict())
    examples = vars(splits) | ({"unseen": unseen.examples} if unseen else {})
    metrics = _save_and_score(experiment, outcome, examples, outputs, folder)
    if unseen:
        metrics |= _of_folds(unseen, metrics["unseen"])
    if unseen and not outcome.classes:
        metrics["width_percentiles"] = _width_percentiles(experiment)
    if isinstance(source_model, NumberSourceModel):
        metrics["adapting"] = source_model.summary()
    if source_model:
        source_model.write(folder)
        stored = splits.with_store_of(experiment.examples)
        reference = Reference.fit(predictor, source_model, stored, splits)
        (replace(reference, spreads=unseen.spreads) if unseen else reference).write(folder)
    summary = {
        "selected_epoch": position.best_epoch,
        "epochs": position.epoch,
        "train_seconds": round(position.seconds, 2),
        **predictor.calibration.summary(),
        "not_scored": experiment.left_out.counts,
        "domain_sites": sorted(predictor.transductive_sites),
    }
    folder.write_json(METRICS, summary | metrics)


def _width_percentiles(experiment: Experiment) -> dict[Any, list[float]]:
    predictor, some = experiment.predictor, training_sample(experiment, WIDTHS_MEASURED)
    p = Predictions.of(predictor, predictor.outputs(some, labels_only=True), []).p
    return width_percentiles(predictor.outcome.labelled(some, p))


def _as_drawn(experiment: Experiment) -> Examples:
    """The training examples, each as often as a few epochs draw it."""
    train, settings = experiment.splits.train, experiment.settings.training
    sampler = experiment.phases[-1].sampler(train, settings)
    rng = np.random.default_rng(settings.seed)
    steps = [index.ravel() for _ in range(EPOCHS_COUNTED) for index in sampler.epoch(rng)]
    blank = np.full(len(train), "")  # names can be long, and would be copied with every draw
    return replace(train, paths=blank, groups=blank).take(np.concatenate(steps))


def _finite(outputs: Outputs, split: str, folder: RunFolder) -> Outputs:
    """A logit of minus infinity is a label that the run rules out."""
    if not np.isfinite(outputs.logits.max(1)).all():  # as after a last step that diverged
        raise RunError(
            f"The predictions on the {split} split are not finite. The trace and the last "
            f"checkpoint are in {folder.path}. Train again with a lower learning_rate."
        )
    return outputs


def calibrate(predictor: Predictor, val: Examples, outputs: Outputs) -> Outputs:
    """Returns the outputs as they are from now on."""
    return _calibrate(predictor, val, outputs, 1.0 - predictor.preprocessor.has_wild_values(val))


def _calibrate(
    predictor: Predictor, held_out: Examples, outputs: Outputs, weights: np.ndarray
) -> Outputs:
    counts = weights > 0
    rows = outputs.logits, predictor.outcome.targets(held_out), held_out.d, weights
    predictor.calibration.fit(*(column[counts] for column in rows))
    logits = torch.as_tensor(outputs.logits, device=predictor.device)
    return replace(outputs, logits=predictor.calibration(logits, None).cpu().numpy())


def _of_folds(unseen: Unseen, figures: dict[str, Any]) -> dict[str, Any]:
    """The winner's row gets the figures of its folds as they were put together in the end.

    A number's does not: stacking has moved its values, and those of no other row.
    """
    metrics: dict[str, Any] = {"unseen": figures | unseen.details}
    if unseen.table and "rmse" in figures:
        metrics["candidates"] = unseen.table
    elif unseen.table:
        metrics["candidates"] = [
            {name: figures.get(name, own) for name, own in row.items()} if row["chosen"] else row
            for row in unseen.table
        ]
    return metrics


def _flags(experiment: Experiment, examples: Examples) -> np.ndarray:
    """As `predict` gives them, since they decide who is referred."""
    stored = replace(examples, kind=experiment.examples.kind, store=experiment.examples.store)
    kind, schema = KINDS[stored.kind], experiment.dataset.schema
    chunks = stored.in_chunks(chunk_size(stored.shape))
    with_gaps = (chunk.with_inputs(kind.with_gaps(chunk.inputs(), schema)) for chunk in chunks)
    return np.concatenate(list(map(experiment.predictor.flags, with_gaps)))


def _save_and_score(
    experiment: Experiment,
    outcome: Outcome,
    splits: dict[str, Examples],
    outputs: dict[str, Outputs],
    folder: RunFolder,
) -> dict[str, Any]:
    metrics: dict[str, Any] = {"val": None, "test": None}
    tables = {}
    for split, own in outputs.items():
        examples = splits[split]
        predictions = Predictions.of(experiment.predictor, own, examples.paths.tolist())
        if split != "unseen":
            predictions = replace(predictions, flags=_flags(experiment, examples))
        tables[split] = examples, replace(predictions, outcome=outcome)
        if examples.is_labelled.any():
            metrics[split] = outcome.metrics(outcome.labelled(examples, predictions.p))
    save_predictions(folder, tables)
    return metrics
