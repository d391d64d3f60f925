"""After the last epoch: calibrate the selected weights, test them once, and write the results."""

import io
from typing import Any

import numpy as np
import torch

from pyro_dg.console import log
from pyro_dg.datasets.examples import UNKNOWN, Examples, names_of
from pyro_dg.errors import RunError
from pyro_dg.inference.prior_shift import fit_temperature
from pyro_dg.prediction.adaptation.files import keep_test_evidence, learn_for_adapting
from pyro_dg.prediction.adaptation.integration import integrated_head
from pyro_dg.prediction.checking.reference import prepare_for_checking
from pyro_dg.prediction.labelled import widened
from pyro_dg.prediction.metrics import measure
from pyro_dg.prediction.predictions import Predictions
from pyro_dg.prediction.predictor import Outputs, Predictor
from pyro_dg.runs.checkpoint import Position
from pyro_dg.runs.folder import METRICS, MODEL, PREDICTIONS, RunFolder
from pyro_dg.safe_csv import write_rows
from pyro_dg.training.fit.selection import training_sample
from pyro_dg.training.setup.experiment import Experiment

STYLES_REMEMBERED = 1024
EPOCHS_COUNTED = 5
MOST_TEST_EMBEDDINGS = 50_000
LEADING_COLUMNS = ("split", "domain", "group", "true_label")


def finish(experiment: Experiment, folder: RunFolder, position: Position) -> None:
    predictor, splits = experiment.predictor, experiment.splits
    predictor.class_prior.copy_(_class_prior_as_sampled(experiment))
    predictor.remember_styles(training_sample(experiment, STYLES_REMEMBERED))
    if say := experiment.settings.training.integrate_domain:
        _integrate_domain(experiment, say)

    outputs: dict[str, Outputs] = {}
    if len(splits.val):
        outputs["val"] = _finite(predictor.outputs(splits.val), "val", folder)
        _calibrate(predictor, splits.val, outputs["val"])
    knowledge = learn_for_adapting(predictor, splits, folder)
    if len(test := splits.test):
        if predictor.frozen_backbone is None:
            [test] = predictor.preprocessor.noting_oddities([test], "the test data")
        embed = knowledge.embedder if knowledge and len(test) <= MOST_TEST_EMBEDDINGS else None
        outputs["test"] = _finite(predictor.outputs(test, embed=embed), "test", folder)
        if embed:
            keep_test_evidence(outputs["test"], test, folder)

    folder.write_tensors(MODEL, predictor.state_dict())
    metrics = _write_predictions(experiment, outputs, folder)
    if knowledge:
        stored = splits.with_store_of(experiment.examples)
        prepare_for_checking(predictor, knowledge, stored, splits, folder)
    summary = {
        "selected_epoch": position.best_epoch,
        "epochs": position.epoch,
        "train_seconds": round(position.seconds, 2),
        "temperature": predictor.temperature.item(),
        "domain_sites": sorted(predictor.domain_sites),
    }
    folder.write_json(METRICS, summary | metrics)


def _finite(outputs: Outputs, split: str, folder: RunFolder) -> Outputs:
    if not np.isfinite(outputs.logits).all():  # as after a last step that diverged
        raise RunError(
            f"The predictions on the {split} split are not finite. The trace and the last "
            f"checkpoint are in {folder.path}. Train again with a lower learning_rate."
        )
    return outputs


def _calibrate(predictor: Predictor, val: Examples, outputs: Outputs) -> None:
    prior = predictor.class_prior.cpu().numpy()
    usual = ~predictor.preprocessor.has_wild_values(val)
    predictor.temperature.fill_(fit_temperature(outputs.logits[usual], val.y[usual], prior))


def _write_predictions(
    experiment: Experiment, outputs: dict[str, Outputs], folder: RunFolder
) -> dict[str, Any]:
    """Returns each split's metrics."""
    metrics: dict[str, Any] = {"val": None, "test": None}
    table: list[list[Any]] = [[*LEADING_COLUMNS, "path", "label"]]
    for name, own in outputs.items():
        examples = getattr(experiment.splits, name)
        predictions = Predictions.of(experiment.predictor, own, examples.paths.tolist())
        if (known := examples.is_labelled).any():
            domains = names_of(examples.d, examples.domains)[known]
            p = widened(predictions.probabilities[known], examples.classes)
            metrics[name] = measure(examples.y[known], p, domains)
        table[0], *rows = _table(name, examples, predictions)
        table += rows
    text = io.StringIO(newline="")
    write_rows(text, table)
    folder.write_bytes(PREDICTIONS, text.getvalue().encode(errors="backslashreplace"))
    return metrics


def _integrate_domain(experiment: Experiment, say: float) -> None:
    """A user's networks may give no embedding, and that must not cost them their training."""
    predictor = experiment.predictor
    try:
        predictor.integrated = integrated_head(predictor, experiment.splits.train, say)
    except Exception as error:
        log.warning(f"The run predicts without integrate_domain, which failed: {error}")


def _table(split: str, examples: Examples, predictions: Predictions) -> list[list[Any]]:
    header, *rows = predictions.rows()
    domains = names_of(examples.d, examples.domains).tolist()
    labels = names_of(examples.y, examples.classes).tolist()
    leading = zip(domains, examples.groups.tolist(), labels, strict=True)
    body = [[split, *first, *rest] for first, rest in zip(leading, rows, strict=True)]
    return [[*LEADING_COLUMNS, *header], *body]


def _class_prior_as_sampled(experiment: Experiment) -> torch.Tensor:
    """The class shares that the classifier saw, which balancing and rows by domain both change."""
    train, settings = experiment.splits.train, experiment.settings.training
    sampler = experiment.phases[-1].sampler(train, settings)
    rng = np.random.default_rng(settings.seed)
    drawn = [train.y[index].ravel() for _ in range(EPOCHS_COUNTED) for index in sampler.epoch(rng)]
    y = np.concatenate(drawn)
    counts = np.bincount(y[y != UNKNOWN], minlength=len(train.classes))
    is_trained = np.array(experiment.model.problem.class_counts) > 0
    counts = np.maximum(counts, is_trained)  # these few epochs may have missed a rare class
    return torch.tensor(counts / counts.sum())
