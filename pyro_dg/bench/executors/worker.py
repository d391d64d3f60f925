"""Training one run, or a stage of it, in a process of its own. It answers through a file."""

import json
import logging
import time
import traceback
from dataclasses import dataclass
from enum import IntEnum
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from pyro_dg.bench.executors.progress import reporting
from pyro_dg.bench.planning.job import Row
from pyro_dg.bench.tables.results import BOUND_SAMPLES, COLUMNS
from pyro_dg.console import log
from pyro_dg.errors import explain
from pyro_dg.files import replacing
from pyro_dg.host import isolated
from pyro_dg.inference.checks.sites import auxiliary_sites
from pyro_dg.inspection.opening import open_run
from pyro_dg.inspection.records import Records
from pyro_dg.inspection.run_inspector import SAMPLES, plain
from pyro_dg.memory import TRAINING_CURE, explaining_memory
from pyro_dg.newdomain.adapt import own_test_metrics
from pyro_dg.outcomes.base import Outcome
from pyro_dg.outcomes.numbers.amounts import decimals_for
from pyro_dg.outcomes.numbers.metrics import IN_UNITS
from pyro_dg.prediction.saved_predictions import calibration_split
from pyro_dg.run import Run
from pyro_dg.runs.folder import CHECKPOINT, CONFIG, RunFolder
from pyro_dg.runs.trust import Consent
from pyro_dg.training.api import new_job, resume, stopped_job, train
from pyro_dg.training.folds.job import CrossValidationJob
from pyro_dg.training.folds.yardsticks import is_yardstick, yardstick_predictions
from pyro_dg.training.setup.experiment import prepare
from pyro_dg.training.setup.record import config_of
from pyro_dg.zoo import built_in_method, is_auto


@dataclass(frozen=True)
class TaskResult:
    row: Row | None = None
    error: str | None = None


class Stage(IntEnum):
    """A run is trained whole, or in the other three stages, each after the one before."""

    WHOLE = 0
    BEGIN = 1
    """Writes the run's folder, and fills the cache with its images and frozen features."""
    FOLDS = 2
    FINISH = 3
    """Resumes the run, and so makes up for any earlier task that has failed or was killed."""


@dataclass(frozen=True)
class Task:
    """All that a worker is given."""

    name: str
    arguments: dict[str, Any]
    out: Path
    with_bounds: bool = False
    divisions: int = 1
    stage: Stage = Stage.WHOLE
    part: int = 0
    parts: int = 1

    @property
    def label(self) -> str:
        """The name of its files. A run's `name` has no dot."""
        ending = {Stage.BEGIN: ".begin", Stage.FOLDS: f".folds-{self.part + 1}"}
        return self.name + ending.get(self.stage, "")

    @property
    def gives_row(self) -> bool:
        return self.stage in (Stage.WHOLE, Stage.FINISH)

    def waits_for(self, other: "Task") -> bool:
        return other.name == self.name and other.stage < self.stage

    @property
    def run(self) -> Path:
        return self.out / "runs" / self.name

    @property
    def has_begun(self) -> bool:
        return RunFolder(self.run).has(CONFIG)

    @property
    def has_folds_left(self) -> bool:
        """The run's own checkpoint comes after those of its folds."""
        folder = RunFolder(self.run)
        return not (folder.has(CHECKPOINT) or folder.is_finished)

    def file(self, suffix: str) -> Path:
        return self.out / "logs" / f"{self.label}.{suffix}"

    @property
    def device(self) -> str:
        return self.arguments.get("device", "auto")

    def work(self, device: str) -> None:
        """A run that has begun is resumed. A signal ends this without a result."""
        handler = logging.FileHandler(self.file("log"), encoding="utf-8", errors="backslashreplace")
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        try:
            with reporting(self.out, self.label):
                if self.stage is Stage.BEGIN:
                    self._begin(device)
                elif self.stage is Stage.FOLDS:
                    self._train_folds(device)
                result = TaskResult(row=self._row(device) if self.gives_row else None)
        except Exception as error:
            log.error(traceback.format_exc())
            result = TaskResult(error=explain(error, ""))
        finally:
            log.removeHandler(handler)
            handler.close()
        with replacing(self.file("json")) as scratch:
            scratch.write_text(json.dumps(vars(result)))

    def take_result(self) -> TaskResult | None:
        if not self.file("json").exists():
            return None
        result = TaskResult(**json.loads(self.file("json").read_text()))
        self.file("json").unlink()
        return result

    def _row(self, device: str) -> Row:
        if is_yardstick(self.arguments["method"]):
            return _row_of_yardstick(**self.arguments | {"device": device})
        run = self._finished_run(device)
        return _row_of_run(run) | (self._bounds(run) if self.with_bounds else {})

    def _bounds(self, run: Run) -> Row:
        look = open_run(run, self.arguments["data"], data_dir=self.arguments["data_dir"])
        if not look.probe.roles.bound:
            return {BOUND_SAMPLES: "0"}
        _, bounds = look.bounds(None, SAMPLES)
        means = {f"val_{name}": float(nats.mean()) for name, nats in bounds.items()}
        return _as_row(plain(means), {BOUND_SAMPLES: SAMPLES})

    def _finished_run(self, device: str) -> Run:
        arguments: dict[str, Any] = self.arguments | {"device": device}
        if not self.has_begun:
            return train(out=self.run, **arguments)
        data, data_dir = arguments["data"], arguments["data_dir"]
        return resume(self.run, data, data_dir=data_dir, device=device, trust_code=self._consent)

    @isolated()
    @explaining_memory(TRAINING_CURE)
    def _begin(self, device: str) -> None:
        if not self.has_begun:  # as it may have before Slurm requeued this
            settings = self.arguments | {"device": device}
            method, data, guide, data_dir = map(
                settings.pop, ("method", "data", "guide", "data_dir")
            )
            job = new_job(method, data, guide, self.run, False, data_dir, settings)
            with job.claim(job):
                log.info(f"Began the run in {self.run}.")

    @isolated()
    @explaining_memory(TRAINING_CURE)
    def _train_folds(self, device: str) -> None:
        if self.has_begun and self.has_folds_left:
            folder, given = RunFolder(self.run), self.arguments
            job = stopped_job(folder, self._consent, given["data"], given["data_dir"], device)
            assert isinstance(job, CrossValidationJob)
            job.train_part(folder, self.part, self.parts)

    @property
    def _consent(self) -> Consent:
        """The folder's name holds the digest of the files that the user has named in the spec."""
        method, backbone = self.arguments["method"], self.arguments.get("backbone", "")
        named = None if is_auto(method) else method
        return Consent.of(".py:" in backbone, named, self.arguments["guide"])


def _row_of_yardstick(method: str, **arguments: Any) -> Row:
    experiment = prepare(built_in_method("erm"), **arguments)
    splits, started = experiment.splits, time.monotonic()
    p = yardstick_predictions(method, splits.train, splits.test, arguments["seed"])
    outcome = config_of(experiment, None, None).outcome
    figures = _figures(outcome, test=outcome.metrics(outcome.labelled(splits.test, p)), val=None)
    context = {f"n_{name}": len(split) for name, split in vars(splits).items()} | {
        "train_seconds": round(time.monotonic() - started, 2),
        "scikit_learn": version("scikit-learn"),
    }
    return _as_row(figures | {"train_elbo": None}, context)


def _row_of_run(run: Run) -> Row:
    metrics, config = run.metrics, run.config
    figures = _figures(config.outcome, test=metrics["test"], val=metrics[calibration_split(config)])
    figures["train_elbo"] = _elbo(run)
    adapted = own_test_metrics(run.finished) or {}
    figures |= _figures(config.outcome, adapted=adapted)
    if config.classes:
        figures |= {f"test_{name}": adapted.get(name) for name in ("majority_share", "classes")}
    context = {f"n_{name}": split.n for name, split in config.splits.items()} | {
        "selected_epoch": metrics["selected_epoch"],
        "last_epoch": metrics["epochs"],
        "train_seconds": metrics["train_seconds"],
        "trained_on": config.hardware["device"],
        "threads": config.hardware["threads"],
        "pyro_dg": config.versions["pyro-dg"],
        "torch": config.versions["torch"],
        "run": f"runs/{run.path.name}",
    }
    if config.candidates:
        context["chosen"] = config.chosen_name
    return _as_row(figures, context)


def _figures(outcome: Outcome, **splits: dict[str, Any] | None) -> dict[str, float | None]:
    return {
        f"{split}_{name}": (own or {}).get(name)
        for split, own in splits.items()
        for name in COLUMNS[outcome.name]
    }


def _as_row(figures: dict[str, float | None], context: dict[str, Any]) -> Row:
    def rounded(name: str, x: float) -> float:
        return round(x, decimals_for(x, 6) if name.endswith(IN_UNITS) else 5)

    cells = {name: "" if x is None else rounded(name, x) for name, x in figures.items()}
    return {name: str(value) for name, value in (cells | context).items()}


def _elbo(run: Run) -> float | None:
    """The selected epoch's training ELBO. It is unweighted, so any weights can be compared."""
    if not run.model.classifies_from:
        return None
    domains = Records.read(run.finished.folder).by_domain(run.metrics["selected_epoch"])
    auxiliary = auxiliary_sites(run.model, run.guide)
    if all(site in auxiliary for domain in domains for site in domain["terms"]):
        return None
    nats = [
        sum(term for site, term in domain["terms"].items() if site not in auxiliary)
        for domain in domains
    ]
    return -float(np.average(nats, weights=[domain["n"] for domain in domains]))
