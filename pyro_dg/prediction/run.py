"""A finished run, opened for prediction and evaluation."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pyro_dg.console import log
from pyro_dg.datasets.examples import Examples, names_of
from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.datasets.inputs import Chunks, in_training_order, read_inputs
from pyro_dg.datasets.sources import load_data
from pyro_dg.datasets.splitting.splits import in_domains
from pyro_dg.devices import choose_device, seeded
from pyro_dg.errors import InputError
from pyro_dg.guides.base import Guide
from pyro_dg.memory import explaining_memory
from pyro_dg.models.base import Model
from pyro_dg.nets.backbones import rebuild_backbone
from pyro_dg.prediction.evaluation import evaluate_saved, labelled_as
from pyro_dg.prediction.frozen import backbone_features
from pyro_dg.prediction.metrics import measure_in_depth
from pyro_dg.prediction.predictions import Predictions, complete_prior
from pyro_dg.prediction.predictor import BATCH_SIZE, Outputs, Predictor
from pyro_dg.runs.choices import GuideLike, MethodLike, build_networks
from pyro_dg.runs.config import RunConfig
from pyro_dg.runs.folder import METRICS, MODEL, PREDICTIONS, RunFolder
from pyro_dg.runs.trust import Consent, Trust
from pyro_dg.training.fit.finish import read_metrics

_CHUNK = 256


class Run:
    """What `train` and `load` return."""

    def __init__(self, folder: RunFolder, config: RunConfig, predictor: Predictor):
        self.folder = folder
        self.config = config
        self.predictor = predictor.eval()
        self.settings = config.parsed_settings()

    def __repr__(self) -> str:
        return f"<Run of {self.config.method} in {self.path}>"

    @property
    def path(self) -> Path:
        return self.folder.path

    @property
    def classes(self) -> tuple[str, ...]:
        return self.config.classes

    @property
    def metrics(self) -> dict[str, Any]:
        """The content of `metrics.json`."""
        return read_metrics(self.folder)

    @property
    def model(self) -> Model:
        return self.predictor.model

    @property
    def guide(self) -> Guide:
        return self.predictor.guide

    def predict(
        self,
        inputs: Any,
        *,
        class_prior: Mapping[Any, float] | None = None,
        adapt_prior: bool = False,
        labels_only: bool = False,
        batch_size: int = BATCH_SIZE,
        **reading: Any,
    ) -> Predictions:
        """Classify an array, PIL images, or files, folders, zips and tables.

        `class_prior` applies a known prevalence, and `adapt_prior` estimates it from the inputs.
        `labels_only` skips topics and novelty, and the networks behind them. Other keywords are
        settings for reading files, such as `skip_unreadable`.
        """
        if class_prior is not None:
            if adapt_prior:
                raise InputError("Give a class prior or ask for an estimate of it, but not both.")
            complete_prior(class_prior, dict.fromkeys(self.classes, 1.0))  # fail before the work
        if (adapt_prior or class_prior is not None) and self.metrics["val"] is None:
            log.warning(
                "This run had no validation data, so its probabilities are not calibrated, and "
                "another class prior may mislead. Train with a val_fraction above 0."
            )
        if batch_size < 1:
            raise InputError(f"The batch size is {batch_size}. Give 1 or more.")
        paths: list[str] = []
        parts: list[Outputs] = []
        with explaining_memory("Use a lower --batch-size, or give fewer inputs at a time."):
            # A chunk at a time: each batch's tensors, if all were kept, would fragment the heap.
            for names, chunk in self._read(inputs, reading):
                paths += names
                batches = self._batches(chunk, batch_size)
                parts.append(self.predictor.outputs(batches, labels_only=labels_only))
        if not paths:
            raise InputError("There is nothing to predict. Give at least one input.")
        predictions = Predictions.of(self.predictor, _joined(parts), paths)
        if class_prior is not None:
            return predictions.with_prior(class_prior)
        return predictions.with_estimated_prior() if adapt_prior else predictions

    def evaluate(
        self,
        data: Any = None,
        *,
        domains: str | int | Iterable[str | int] = (),
        data_dir: str | Path | None = None,
        **reading: Any,
    ) -> dict[str, Any]:
        """Metrics with intervals: of the run's `val` and `test`, or of `data` as its `test`."""
        chosen = tuple(map(str, [domains] if isinstance(domains, str | int) else domains))
        if data is None:
            if chosen or reading:
                raise InputError("Domains and settings apply to new data. Name it with --data.")
            return self._evaluate_saved()
        seed, settings = self.settings.training.seed, self.settings.for_new_data(reading)
        examples = load_data(data, settings, data_dir=data_dir, seed=seed).examples
        if chosen:
            examples = examples.take(in_domains(examples, chosen))
        examples, y = labelled_as(examples, self.classes)
        p = self.predict(examples, labels_only=True).probabilities
        names = names_of(examples.d, examples.domains)
        return {"val": None, "test": measure_in_depth(y, p, names, examples.groups, self.classes)}

    def _evaluate_saved(self) -> dict[str, Any]:
        results, metrics = evaluate_saved(self.folder, self.classes), self.metrics
        for split, figures in results.items():
            if (figures or {}).get("n") != (metrics[split] or {}).get("n"):
                raise self.folder.damaged(PREDICTIONS, f"{METRICS} counts other {split} examples")
        return results

    def _read(self, inputs: Any, reading: Mapping[str, Any]) -> Chunks:
        """Chunks of (paths, inputs), read as the training data was."""
        shape = self.config.data_shape
        settings = self.settings.for_new_data(reading)
        if not isinstance(inputs, Examples):
            yield from read_inputs(inputs, settings, shape)
            return
        inputs = in_training_order(inputs, settings)
        for start in range(0, len(inputs), _CHUNK):
            part = inputs.take(slice(start, start + _CHUNK))
            chunk = part.inputs()
            if part.shape != shape:
                [(_, chunk)] = read_inputs(chunk, settings, shape, chunk=_CHUNK)
            yield part.paths.tolist(), chunk

    def _batches(self, chunk: np.ndarray, batch_size: int) -> Iterator[Batch]:
        predictor = self.predictor
        if predictor.frozen_backbone is not None:
            chunk = backbone_features(predictor.frozen_backbone, chunk, predictor.device)
        for start in range(0, len(chunk), batch_size):
            yield predictor.preprocessor(chunk[start : start + batch_size])


def load(
    path: str | Path,
    *,
    device: str = "auto",
    trust_code: Trust = False,
    guide: GuideLike | None = None,
    method: MethodLike | None = None,
) -> Run:
    """Open a finished run. It needs neither its training data nor a network connection.

    If a user wrote its `guide` or `method`, give that again, or let `trust_code` execute the
    files that the run has on record.
    """
    folder = RunFolder(path)
    config = RunConfig.read(folder)
    folder.require_finished()
    read_metrics(folder)
    predictor = rebuild_predictor(config, device, Consent.of(trust_code, method, guide))
    weights, _ = folder.read_tensors(MODEL)
    try:
        predictor.load(weights)
    except (KeyError, RuntimeError) as error:
        for role in config.changed_code:
            raise InputError(
                f"The run's weights do not fit the changed {role} {config.code[role].name}. "
                "Give the code that it was trained with."
            ) from error
        raise folder.misfit(MODEL) from error
    return Run(folder, config, predictor)


def rebuild_predictor(config: RunConfig, device: str, trust_code: Trust) -> Predictor:
    """A run's networks, still without its weights."""
    choices = config.require_trust(trust_code)
    method, recipe = config.parsed_settings().method, config.backbone_recipe
    chosen = choose_device(device)
    with seeded(chosen, 0):
        frozen = rebuild_backbone(recipe, config.data_shape) if recipe and method.freeze else None
        problem = replace(config.problem, backbone_recipe=recipe)
        return Predictor(*build_networks(method, choices.get("guide"), problem), frozen).to(chosen)


def _joined(parts: list[Outputs]) -> Outputs:
    columns = zip(*(vars(part).values() for part in parts), strict=True)
    joined: list[Any] = [None if rows[0] is None else np.concatenate(rows) for rows in columns]
    return Outputs(*joined)
