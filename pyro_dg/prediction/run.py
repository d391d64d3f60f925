"""A finished run, opened for prediction and evaluation."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from pyro_dg.console import log
from pyro_dg.datasets.examples import Examples, names_of
from pyro_dg.datasets.settings import DataSettings
from pyro_dg.datasets.sources import load_data
from pyro_dg.datasets.splitting.commas import as_meant
from pyro_dg.datasets.splitting.splits import in_domains
from pyro_dg.devices import choose_device, seeded
from pyro_dg.errors import InputError
from pyro_dg.guides.base import Guide
from pyro_dg.host import isolated, with_isolated_methods
from pyro_dg.inference.prior_shift import unsmoother
from pyro_dg.kinds import KINDS
from pyro_dg.memory import explaining_memory
from pyro_dg.models.base import Model
from pyro_dg.nets.backbones import rebuild_backbone
from pyro_dg.prediction.adaptation.adapter import Adapter
from pyro_dg.prediction.adaptation.embedding import Embed
from pyro_dg.prediction.adaptation.svi import GuideMaker
from pyro_dg.prediction.checking.checker import Checker
from pyro_dg.prediction.checking.result import Check
from pyro_dg.prediction.decisions.fitting import Targets, decide
from pyro_dg.prediction.decisions.rules import Decisions, Rules, Unit
from pyro_dg.prediction.evaluation import evaluate, labelled_as
from pyro_dg.prediction.export.writing import export
from pyro_dg.prediction.labelled import Labelled, saved_splits, widened
from pyro_dg.prediction.predictions import Predictions, complete_prior
from pyro_dg.prediction.predictor import BATCH_SIZE, Outputs, Predictor
from pyro_dg.runs import tensor_files
from pyro_dg.runs.choices import GuideLike, MethodLike, build_networks
from pyro_dg.runs.folder import ADAPTATION, METRICS, MODEL, PREDICTIONS, RunFolder, fresh_folder
from pyro_dg.runs.outputs import data_paths, paths_in, require_room_for_run
from pyro_dg.runs.saved import SavedRun, read_metrics
from pyro_dg.runs.trust import Consent, Trust


@with_isolated_methods
class Run:
    """What `train` and `load` return."""

    def __init__(self, saved: SavedRun, predictor: Predictor):
        self.saved = saved
        self.config, self.settings = saved.config, saved.settings
        self._stamp = tensor_files.stamp(self.path / MODEL)
        self.kind = KINDS[saved.config.kind]
        """The kind of the inputs as they are read, before any frozen backbone."""
        self.predictor = predictor.eval()
        self.domain_sites = predictor.domain_sites
        self.adapter, self.checker = Adapter(self), Checker(self)

    def __repr__(self) -> str:
        return f"<Run of {self.config.method} in {self.path}>"

    @property
    def path(self) -> Path:
        return self.saved.folder.path

    @property
    def folder(self) -> RunFolder:
        """Files are read as they are needed, and must belong to the weights in memory."""
        if tensor_files.stamp(self.path / MODEL) not in (self._stamp, None):
            raise InputError(
                f"Another run has replaced the one in {self.path} since it was opened. "
                "Open it again with pyro_dg.load."
            )
        return self.saved.folder

    def sources(self, *inputs: Any) -> list[Path]:
        """The files and folders that it learnt from and of `inputs`, which no output may spoil."""
        trained_on = data_paths(self.config.data, self.config.data_dir)
        return [*trained_on, *paths_in(self._adapted_to(), *inputs)]

    def _adapted_to(self) -> list[str]:
        with suppress(InputError):  # predicting needs no adaptation.json
            return (self.adaptation or {}).get("adapted_to", [])
        return []

    @property
    def classes(self) -> tuple[str, ...]:
        return self.config.classes

    @property
    def metrics(self) -> dict[str, Any]:
        """The content of `metrics.json`."""
        return read_metrics(self.folder)

    @property
    def decisions(self) -> Decisions:
        """The content of `decisions.json`."""
        return Decisions.read(self.folder, self.classes)

    @property
    def adaptation(self) -> dict[str, Any] | None:
        """The content of `adaptation.json`. None unless this is an adapted run."""
        return self.folder.read_json(ADAPTATION) if self.predictor.adapted else None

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
        adapt: bool = False,
        per: str = "input",
        labels_only: bool = False,
        batch_size: int = BATCH_SIZE,
        **reading: Any,
    ) -> Predictions:
        """Classify an array, PIL images, or files, folders, zips and tables.

        `class_prior` applies a known prevalence, and `adapt_prior` estimates it from the inputs.
        `adapt` first adapts to each domain of the inputs, which estimates the prevalence too.
        `per` "group" or "folder" gives one row for each, such as for each patient.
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
        rules = self.decisions.rules_per(per)
        stored = self.read_stored(inputs, self.settings.for_new_data(reading))
        if adapt:
            seen = self.adapter.observe(stored, batch_size, labels_only)
            predictions = self.adapter.predict(*seen, class_prior)
            class_prior, adapt_prior = None, False
        else:
            predictions = self.checker.predict(stored, labels_only, batch_size)
        predictions = (predictions if per == "input" else predictions.pooled(per)).decided(rules)
        predictions = replace(predictions, sources=self.sources(inputs))
        if class_prior is not None:
            return predictions.with_prior(class_prior)
        if adapt_prior:
            return predictions.with_estimated_prior(self._unsmoothed(predictions.probabilities))
        return predictions

    def adapt(
        self,
        inputs: Any,
        out: str | Path | None = None,
        *,
        overwrite: bool = False,
        class_prior: Mapping[Any, float] | None = None,
        guide: GuideMaker | str | None = None,
        batch_size: int = BATCH_SIZE,
        data: Any = None,
        data_dir: str | Path | None = None,
        **reading: Any,
    ) -> "Run":
        """A new run, adapted to the domain of `inputs`. Labels among them are used.

        `guide` is one's own for `NewDomainModel`. `data` is the training data, which only a run
        without a saved prior needs, and only if it has moved or came from Python.
        `overwrite` replaces another run in `out`.
        """
        if out is not None:
            require_room_for_run(RunFolder(out), overwrite, self.sources(self.path, inputs, data))
        self.adapter.knowledge(data, data_dir)
        stored = self.read_stored(inputs, self.settings.for_new_data(reading))
        watch = self.checker.watch(data, data_dir)
        evidence, _ = self.adapter.observe(watch.over(stored) if watch else stored, batch_size)
        adaptation = self.adapter.fit(evidence, class_prior, guide)
        name = f"{self.path.resolve().name}-adapted"
        folder = fresh_folder(name) if out is None else RunFolder(out)
        adapted_to = paths_in(self._adapted_to(), inputs)
        weights = self.adapter.write(adaptation, folder, overwrite, adapted_to)
        predictor = trained_predictor(self.saved, str(self.predictor.device), weights)
        if watch:
            watch.knowing(evidence.domains, adaptation.probabilities(evidence)).write(folder)
        return Run(replace(self.saved, folder=folder), predictor)

    def check(
        self,
        inputs: Any,
        *,
        batch_size: int = BATCH_SIZE,
        data: Any = None,
        data_dir: str | Path | None = None,
        **reading: Any,
    ) -> list[Check]:
        """For each domain of `inputs`: whether it has shifted, and what accuracy to expect.

        No label is used. `data` is the training data, as for `adapt`.
        """
        self.checker.reference(data, data_dir)
        stored = self.read_stored(inputs, self.settings.for_new_data(reading))
        return self.checker.check(stored, batch_size)

    def decide(self, *, per: Unit = "input", **targets: Any) -> Rules:
        """Fit a threshold, prediction sets or a referral on validation data, and save them.

        The targets are `sensitivity` or `specificity` for a `positive` class, `coverage`
        (overall or for `each_class`), and the share to `refer`.
        """
        return decide(self.folder, self.classes, Targets(**targets), per)

    def evaluate(
        self,
        data: Any = None,
        *,
        domains: str | int | Iterable[str | int] = (),
        data_dir: str | Path | None = None,
        adapt: bool = False,
        **reading: Any,
    ) -> dict[str, Any]:
        """Metrics with intervals: of the run's `val` and `test`, or of `data` as its `test`.

        `adapt` adds those of `test` after adapting to its unlabelled inputs, under `adapted`.
        """
        if note := self.predictor.adaptation_note:
            log.warning(note)
        named = domains.tolist() if hasattr(domains, "tolist") else domains
        chosen = tuple(map(str, [named] if isinstance(named, str | int) else named))
        if data is None:
            if chosen or reading:
                raise InputError("Domains and settings apply to new data. Name it with --data.")
            results = self._evaluate_saved()
            return (
                results | {"adapted": self.adapter.evaluate_own_test(data_dir)}
                if adapt
                else results
            )
        seed, settings = self.settings.training.seed, self.settings.for_new_data(reading)
        examples = load_data(data, settings, data_dir=data_dir, seed=seed).examples
        if chosen:
            examples = examples.take(in_domains(examples, as_meant(chosen, examples)))
        settings = settings.model_copy(update={"window": None})  # already applied
        labelled, y = labelled_as(examples, scored := self.config.scored_classes)
        if (self.adaptation or {}).get("labelled"):
            log.warning("This run was adapted to labels. Scored on those, it looks too good.")
        if adapt:
            self.adapter.knowledge(data_dir=data_dir)
            evidence, predictions = self.adapter.observe(
                self.read_stored(examples, settings), BATCH_SIZE
            )
            p = predictions.probabilities[examples.is_labelled]
        else:
            p = self.outputs(self.read(labelled, settings), labels_only=True)[1].probabilities
        names = names_of(labelled.d, labelled.domains)
        test = Labelled(y, widened(p, scored), names, labelled.groups, labelled.paths, scored)
        results = {"val": None, "test": evaluate(test, self.decisions)}
        if adapt:
            results["adapted"] = self.adapter.evaluate(evidence, examples.groups)
        return results

    def export(self, path: str | Path) -> Path:
        """Write FILE.onnx or FILE.pt2, checked against `predict`, and a description beside it."""
        copy = trained_predictor(self.saved, "cpu", self.predictor.state_dict())
        return export(Run(self.saved, copy), Path(path).expanduser())

    def read(self, inputs: Any, settings: DataSettings) -> Iterator[Examples]:
        """Chunks of `inputs` as the networks take them, with what labels and domains they name."""
        return self.prepared(self.read_stored(inputs, settings))

    def read_stored(self, inputs: Any, settings: DataSettings) -> Iterator[Examples]:
        """The chunks of `read`, before any frozen backbone."""
        return self.kind.read_inputs(inputs, settings, self.config.data_shape, self.classes)

    def prepared(self, chunks: Iterator[Examples]) -> Iterator[Examples]:
        chunks = map(self.predictor.past_frozen_backbone, chunks)
        if self.predictor.frozen_backbone is not None:
            return chunks  # its features mean nothing to a user
        return self.predictor.preprocessor.noting_oddities(chunks, "the inputs")

    def outputs(
        self,
        chunks: Iterable[Examples],
        labels_only: bool,
        batch_size: int = BATCH_SIZE,
        embed: Embed | None = None,
    ) -> tuple[Outputs, Predictions]:
        """One pass of the networks over the chunks of `read`."""
        if batch_size < 1:
            raise InputError(f"The batch size is {batch_size}. Give 1 or more.")
        paths: list[str] = []
        parts: list[Outputs] = []
        names: list[tuple[np.ndarray, np.ndarray]] = []
        with explaining_memory("Use a lower --batch-size, or give fewer inputs at a time."):
            if self.domain_sites and (chunks := list(chunks)):
                chunks = [Examples.joined(chunks)]
            for chunk in chunks:
                paths += chunk.paths.tolist()
                names.append((names_of(chunk.d, chunk.domains), chunk.groups))
                parts.append(
                    self.predictor.outputs(
                        chunk, labels_only=labels_only, batch_size=batch_size, embed=embed
                    )
                )
        if not paths:
            raise InputError("There is nothing to predict. Give at least one input.")
        domains, groups = map(np.concatenate, zip(*names, strict=True))
        outputs = _joined(parts)
        predictions = Predictions.of(self.predictor, outputs, paths)
        return outputs, replace(predictions, domains=domains, groups=groups)

    def _unsmoothed(self, probabilities: np.ndarray) -> np.ndarray:
        smoothing, predictor = self.config.settings.get("label_smoothing"), self.predictor
        if not smoothing or predictor.adapted or self.metrics["val"] is None:
            return probabilities
        val = saved_splits(self.folder, self.classes)["val"]
        prior, temperature = predictor.class_prior.cpu().numpy(), predictor.temperature.item()
        return unsmoother(val.p, val.y, prior, temperature, smoothing)(probabilities)

    def _evaluate_saved(self) -> dict[str, Any]:
        splits, metrics = saved_splits(self.folder, self.classes), self.metrics
        if self.predictor.adapted:
            log.info(
                "The saved figures are those from before this run was adapted. To score the "
                "adapted run, give labelled data to `pyro-dg evaluate RUN --data`."
            )
        results: dict[str, Any] = {}
        for name in ("val", "test"):
            if len(splits.get(name, ())) != (metrics[name] or {}).get("n", 0):
                raise self.folder.damaged(PREDICTIONS, f"{METRICS} counts other {name} examples")
            results[name] = evaluate(splits[name], self.decisions) if name in splits else None
        return results


@isolated()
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
    folder.require_finished()
    saved = SavedRun.open(folder, Consent.of(trust_code, method, guide))
    read_metrics(folder)
    predictor = rebuild_predictor(saved, device, saved.settings.training.ensemble)
    weights, _ = folder.read_tensors(MODEL)
    try:
        predictor.load(weights)
    except (KeyError, RuntimeError) as error:
        for role in saved.changed_code:
            raise InputError(
                f"The run's weights do not fit the changed {role} {saved.config.code[role].name}. "
                "Give the code that it was trained with."
            ) from error
        raise folder.misfit(MODEL) from error
    return Run(saved, predictor)


def trained_predictor(saved: SavedRun, device: str, weights: Mapping[str, Tensor]) -> Predictor:
    predictor = rebuild_predictor(saved, device, saved.settings.training.ensemble)
    predictor.load(weights)
    return predictor


def rebuild_predictor(saved: SavedRun, device: str, members: int = 1) -> Predictor:
    """A run's networks, still without its weights."""
    config, choices, method = saved.config, saved.choices, saved.settings.method
    recipe = config.backbone_recipe
    chosen = choose_device(device)
    with seeded(chosen, 0):
        frozen = rebuild_backbone(recipe, config.data_shape) if recipe and method.freeze else None
        problem = replace(config.problem, backbone_recipe=recipe)
        predictor = Predictor(*build_networks(method, choices.get("guide"), problem), frozen)
        for _ in range(members - 1):
            predictor.add_member(*build_networks(method, choices.get("guide"), problem))
        return predictor.to(chosen)


def _joined(parts: list[Outputs]) -> Outputs:
    columns = zip(*(vars(part).values() for part in parts), strict=True)
    joined: list[Any] = [None if rows[0] is None else np.concatenate(rows) for rows in columns]
    return Outputs(*joined)
