"""Training one job, in a process of its own. It answers through a file."""

import json
import logging
import time
import traceback
from dataclasses import dataclass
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
from pyro_dg.inference.checks.sites import auxiliary_sites
from pyro_dg.inspection.opening import open_run
from pyro_dg.inspection.records import Records
from pyro_dg.inspection.run_inspector import SAMPLES, plain
from pyro_dg.newdomain.adapt import own_test_metrics
from pyro_dg.outcomes.base import Outcome
from pyro_dg.outcomes.numbers.amounts import decimals_for
from pyro_dg.outcomes.numbers.metrics import IN_UNITS
from pyro_dg.prediction.saved_predictions import calibration_split
from pyro_dg.run import Run
from pyro_dg.runs.folder import CONFIG, RunFolder
from pyro_dg.training.api import resume, train
from pyro_dg.training.folds.yardsticks import is_yardstick, yardstick_predictions
from pyro_dg.training.setup.experiment import prepare
from pyro_dg.training.setup.record import config_of
from pyro_dg.zoo import built_in_method, is_auto


@dataclass(frozen=True)
class TaskResult:
    row: Row | None = None
    error: str | None = None


@dataclass(frozen=True)
class Task:
    """All that a worker is given."""

    name: str
    arguments: dict[str, Any]
    out: Path
    with_bounds: bool = False

    @property
    def run(self) -> Path:
        return self.out / "runs" / self.name

    def file(self, suffix: str) -> Path:
        return self.out / "logs" / f"{self.name}.{suffix}"

    @property
    def device(self) -> str:
        return self.arguments.get("device", "auto")

    def work(self, device: str) -> None:
        """A run that has begun is resumed. A signal ends this without a result."""
        handler = logging.FileHandler(self.file("log"), encoding="utf-8", errors="backslashreplace")
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        try:
            with reporting(self.out, self.name):
                result = TaskResult(row=self._row(device))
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
        if not RunFolder(self.run).has(CONFIG):
            arguments: dict[str, Any] = self.arguments | {"device": device}
            return train(out=self.run, **arguments)
        named = {name: self.arguments[name] for name in ("data", "data_dir", "guide", "method")}
        if is_auto(named["method"]):
            del named["method"]
        # The folder's name holds the digest of the files that the user has named in the spec.
        backbone = self.arguments.get("backbone", "")
        return resume(self.run, device=device, trust_code=".py:" in backbone, **named)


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
