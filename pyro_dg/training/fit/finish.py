"""After the last epoch: calibrate the selected weights, test them once, and write the results."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from pyro_dg.datasets.examples import Examples
from pyro_dg.errors import RunError
from pyro_dg.newdomain.adaptation.files import save_test_embeddings
from pyro_dg.newdomain.checking.reference import Reference
from pyro_dg.newdomain.preparing import fit_source_model, integrate_domain
from pyro_dg.outcomes.base import Outcome
from pyro_dg.prediction.predictions import Predictions
from pyro_dg.prediction.predictor import Outputs, Predictor
from pyro_dg.prediction.saved_predictions import save_predictions
from pyro_dg.runs.checkpoint import Position
from pyro_dg.runs.folder import METRICS, MODEL, RunFolder
from pyro_dg.training.fit.selection import training_sample
from pyro_dg.training.setup.experiment import Experiment

STYLES_REMEMBERED = 1024
EPOCHS_COUNTED = 5
MOST_TEST_EMBEDDINGS = 50_000


def finish(experiment: Experiment, outcome: Outcome, folder: RunFolder, position: Position) -> None:
    """`outcome` also knows the labels that only the test data has."""
    predictor, splits = experiment.predictor, experiment.splits
    predictor.calibration.fit_prior(_as_drawn(experiment))
    predictor.remember_styles(training_sample(experiment, STYLES_REMEMBERED))
    if mixing_weight := experiment.settings.training.integrate_domain:
        integrate_domain(predictor, splits.train, mixing_weight)

    outputs: dict[str, Outputs] = {}
    if len(splits.val):
        uncalibrated = _finite(predictor.outputs(splits.val), "val", folder)
        outputs["val"] = _calibrate(predictor, splits.val, uncalibrated)
    source_model = fit_source_model(predictor, splits)
    if len(test := splits.test):
        if predictor.frozen_backbone is None:
            [test] = predictor.preprocessor.noting_oddities([test], "the test data")
        is_kept = len(test) <= MOST_TEST_EMBEDDINGS
        embed = source_model.embedder if source_model and is_kept else None
        outputs["test"] = _finite(predictor.outputs(test, embed=embed), "test", folder)
        if embed:
            save_test_embeddings(outputs["test"], test, folder)

    folder.write_tensors(MODEL, predictor.state_dict())
    metrics = _save_and_score(experiment, outcome, outputs, folder)
    if source_model:
        source_model.write(folder)
        stored = splits.with_store_of(experiment.examples)
        Reference.fit(predictor, source_model, stored, splits).write(folder)
    summary = {
        "selected_epoch": position.best_epoch,
        "epochs": position.epoch,
        "train_seconds": round(position.seconds, 2),
        **predictor.calibration.summary(),
        "not_scored": experiment.left_out.counts,
        "domain_sites": sorted(predictor.domain_sites),
    }
    folder.write_json(METRICS, summary | metrics)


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


def _calibrate(predictor: Predictor, val: Examples, outputs: Outputs) -> Outputs:
    """Returns the outputs as they are from now on."""
    usual = ~predictor.preprocessor.has_wild_values(val)
    predictor.calibration.fit(outputs.logits[usual], val.y[usual])
    logits = torch.as_tensor(outputs.logits, device=predictor.device)
    return replace(outputs, logits=predictor.calibration(logits, None).cpu().numpy())


def _save_and_score(
    experiment: Experiment, outcome: Outcome, outputs: dict[str, Outputs], folder: RunFolder
) -> dict[str, Any]:
    metrics: dict[str, Any] = {"val": None, "test": None}
    tables = {}
    for split, own in outputs.items():
        examples = getattr(experiment.splits, split)
        predictions = Predictions.of(experiment.predictor, own, examples.paths.tolist())
        tables[split] = examples, replace(predictions, outcome=outcome)
        if examples.is_labelled.any():
            metrics[split] = outcome.metrics(outcome.labelled(examples, predictions.p))
    save_predictions(folder, tables)
    return metrics
