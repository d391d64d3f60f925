"""What a run has for new domains: from its folder, or else fitted again to its training data."""

from collections.abc import Iterable, Iterator

import numpy as np

from pyro_dg.console import log
from pyro_dg.datasets.examples import Examples
from pyro_dg.errors import InputError, listed
from pyro_dg.kinds.flags import EMPTY, INCOMPLETE
from pyro_dg.newdomain.adaptation.embedded import LEAST_WEIGHT, EmbeddedInputs, keys_of
from pyro_dg.newdomain.adaptation.files import as_embedded, read_adapted_to
from pyro_dg.newdomain.adaptation.numbers.source_model import NumberSourceModel
from pyro_dg.newdomain.adaptation.source_model import SourceModel
from pyro_dg.newdomain.checking.monitor import ShiftMonitor
from pyro_dg.newdomain.checking.reference import Reference
from pyro_dg.prediction.finished import FinishedRun
from pyro_dg.prediction.own_data import AS_RECORDED, OwnData, past_frozen_backbone
from pyro_dg.prediction.predicting import predict
from pyro_dg.prediction.predictions import Predictions
from pyro_dg.runs.folder import DOMAIN_PRIOR, REFERENCE


def source_model_of(run: FinishedRun, own_data: OwnData = AS_RECORDED) -> SourceModel:
    def get() -> SourceModel:
        if run.folder.has(DOMAIN_PRIOR):
            return SourceModel.read(run.folder, run.predictor.device)
        stored = own_data.splits(run.saved, "adapt")
        return SourceModel.fit(run.predictor, past_frozen_backbone(stored, run.predictor))

    accuracy = (run.validation or {}).get("accuracy")
    return run.cached(DOMAIN_PRIOR, get).given(validation_accuracy=accuracy)


def number_model_of(run: FinishedRun) -> NumberSourceModel:
    if not run.folder.has(DOMAIN_PRIOR):
        raise InputError(
            f"The run in {run.path} has no {DOMAIN_PRIOR}, which adapting and checking need. "
            "Restore that file, or train again."
        )
    return run.cached(
        DOMAIN_PRIOR, lambda: NumberSourceModel.read(run.folder, run.predictor.device)
    )


def either_model_of(
    run: FinishedRun, own_data: OwnData = AS_RECORDED
) -> SourceModel | NumberSourceModel:
    return source_model_of(run, own_data) if run.config.classes else number_model_of(run)


def reference_of(run: FinishedRun, own_data: OwnData = AS_RECORDED) -> Reference:
    def get() -> Reference:
        if run.folder.has(REFERENCE):
            return Reference.read(run.folder)
        stored = own_data.splits(run.saved, "check")
        splits = past_frozen_backbone(stored, run.predictor)
        return Reference.fit(run.predictor, either_model_of(run, own_data), stored, splits)

    return run.cached(REFERENCE, get)


def monitor_of(run: FinishedRun, own_data: OwnData = AS_RECORDED) -> ShiftMonitor | None:
    """None without a reference: neither predicting nor adapting needs one."""
    try:
        return ShiftMonitor(reference_of(run, own_data), run.with_gaps)
    except InputError as error:
        log.warning(f"A shift of the inputs would go unnoticed. {error}")
        return None


def earlier_inputs(run: FinishedRun) -> EmbeddedInputs | None:
    """Those that it has been adapted to."""
    return read_adapted_to(run.folder) if run.predictor.adapted else None


def embedded_inputs(
    run: FinishedRun,
    stored: Iterable[Examples],
    batch_size: int | None = None,
    labels_only: bool = True,
) -> tuple[EmbeddedInputs, Predictions]:
    """A row for each input, with its label if it has one, and the run's own predictions."""
    keys, labels, numbers = [], [], run.config.problem.numbers

    def noted() -> Iterator[Examples]:
        for chunk in stored:
            keys.append(keys_of(chunk.inputs()))
            labels.append(
                numbers.standardized(chunk.values) if numbers else run.outcome.encode(chunk).y
            )
            yield chunk

    embedder = either_model_of(run).embedder
    outputs, predictions = predict(run.predictor, noted(), labels_only, batch_size, embedder)
    columns = {"y": np.concatenate(labels), "keys": np.concatenate(keys)}
    columns |= {
        "domains": np.asarray(predictions.domains),
        "paths": np.array(predictions.paths, object),
    }
    # An input without its values lies between the classes, and says nothing of where they are.
    is_blank = np.isin(np.asarray(predictions.flags), [EMPTY, INCOMPLETE])
    columns["weights"] = np.where(is_blank, LEAST_WEIGHT, 1.0)
    return as_embedded(outputs, **columns), predictions


def require_adaptable(run: FinishedRun, embedded: EmbeddedInputs) -> None:
    if run.config.classes:
        _require_trained_classes(run, embedded)
    if not (is_finite := np.isfinite(embedded.e).all(1)).all():
        raise InputError(
            f"The networks overflow on input {embedded.paths[~is_finite][0]}, which would "
            "spoil all others. Check its values and units, or leave it out."
        )


def _require_trained_classes(run: FinishedRun, embedded: EmbeddedInputs) -> None:
    labels = np.unique(embedded.y[embedded.is_labelled])
    trained, classes = source_model_of(run).prior.shares, run.config.scored_classes
    if unseen := [classes[k] for k in labels if k >= len(trained) or not trained[k]]:
        raise InputError(
            f"The run saw no example of {listed(unseen)} in training, and adapting adds no "
            "class. Remove those inputs, or train with them."
        )
