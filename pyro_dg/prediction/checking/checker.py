"""Checking as a run offers it: `check`, and the watch that `predict` keeps."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pyro_dg.console import log, track
from pyro_dg.datasets.examples import Examples, Splits, indices_by, natural_order
from pyro_dg.errors import InputError
from pyro_dg.prediction.adaptation.evidence import Evidence
from pyro_dg.prediction.adaptation.files import as_evidence
from pyro_dg.prediction.adaptation.findings import findings
from pyro_dg.prediction.adaptation.fitting import Adaptation
from pyro_dg.prediction.adaptation.posterior import Posterior
from pyro_dg.prediction.checking.reference import Reference
from pyro_dg.prediction.checking.result import Check, next_step, too_few
from pyro_dg.prediction.checking.shift import FEWEST_INPUTS, Shift
from pyro_dg.prediction.checking.watch import Watch
from pyro_dg.prediction.own_data import as_the_networks_take, stored_splits
from pyro_dg.prediction.predictions import Predictions
from pyro_dg.runs.folder import REFERENCE

if TYPE_CHECKING:
    from pyro_dg.prediction.run import Run

UNSEEN_MARGIN = 1.25
"""A network has fitted its sources, so any other domain lies a little further in its embedding."""


class Checker:
    def __init__(self, run: "Run"):
        self.run = run
        self._reference: Reference | None = None

    def reference(self, data: Any = None, data_dir: str | Path | None = None) -> Reference:
        """From the run's folder, or else learnt from its training data, which may have moved."""
        if self._reference is None and self.run.folder.has(REFERENCE):
            self._reference = Reference.read(self.run.folder)
        return self._reference or self._learnt(data, data_dir)

    def _learnt(self, data: Any, data_dir: str | Path | None) -> Reference:
        stored = self._own_data(data, data_dir)
        predictor, splits = self.run.predictor, as_the_networks_take(stored, self.run.predictor)
        knowledge = self.run.adapter.knowledge(data, data_dir)
        self._reference = Reference.learnt(predictor, knowledge, stored, splits)
        return self._reference

    def watch(self, data: Any = None, data_dir: str | Path | None = None) -> Watch | None:
        """None without a reference: neither predicting nor adapting needs one."""
        try:
            return Watch(self.reference(data, data_dir))
        except InputError as error:
            log.warning(f"A shift of the inputs would go unnoticed. {error}")
            return None

    def predict(
        self, stored: Iterator[Examples], labels_only: bool, batch_size: int
    ) -> Predictions:
        """The run's predictions, with their `shifts` if it has saved a reference."""
        run = self.run
        watch = self.watch() if run.folder.has(REFERENCE) else None
        chunks = run.prepared(watch.over(stored) if watch else stored)
        _, predictions = run.outputs(chunks, labels_only, batch_size)
        if watch is None:
            return predictions
        shifts = watch.shifts(np.asarray(predictions.domains), predictions.probabilities)
        return replace(predictions, shifts=shifts)

    def check(self, stored: Iterator[Examples], batch_size: int) -> list[Check]:
        run, watch = self.run, Watch(self.reference())
        chunks = run.prepared(watch.over(stored))
        outputs, predictions = run.outputs(
            chunks, True, batch_size, run.adapter.knowledge().embedder
        )
        domains, p = np.asarray(predictions.domains), predictions.probabilities
        evidence = as_evidence(outputs, domains=domains, paths=np.array(predictions.paths))
        evidence = run.adapter.checked(evidence)
        if not (shifts := watch.shifts(domains, p)):
            raise InputError(
                f"There are too few inputs to judge: {len(p):,} in all. Give at least "
                f"{FEWEST_INPUTS} of one domain, or take several domains as one by leaving their "
                "names out."
            )
        checks = [
            self._judged(evidence.take(rows), p[rows].argmax(1), shifts[name])
            if (name := str(domains[rows[0]])) in shifts
            else too_few(name, len(rows))
            for rows in track(indices_by(domains), "Checking")
        ]
        return sorted(checks, key=lambda check: natural_order(check.domain))

    def _judged(self, evidence: Evidence, answers: np.ndarray, shift: Shift) -> Check:
        run, calibration, count = self.run, self.reference().accuracy, len(evidence)
        adaptation = Adaptation.fitted(run.adapter.knowledge(), evidence)
        sizes = [len(part.rows) for part in adaptation.parts]
        in_embedding = np.average(
            [self._distance(part.posterior) for part in adaptation.parts], 0, sizes
        )
        distance, chance = max(shift.distance, float(in_embedding)), 1 / len(run.classes)
        accuracy = calibration.estimate(adaptation, answers)
        low, high = calibration.interval(accuracy, count, distance, chance)
        if run.predictor.adapted:
            # A posterior agrees with its own answers, even where adapting has gained nothing.
            plain = calibration.estimate(adaptation, evidence.log_p.argmax(1))
            low = min(low, calibration.interval(plain, count, distance, chance)[0])
        action, advice = next_step(
            distance,
            width=high - low,
            drop=(run.metrics["val"] or {"accuracy": 1})["accuracy"] - accuracy,
            changed=float(np.mean(adaptation.probabilities(evidence).argmax(1) != answers)),
            is_cautious=any(part.caution for part in adaptation.parts),
        )
        found = findings(adaptation, run.classes)
        check = Check(str(evidence.domains[0]), count, action, advice, distance > 1, distance)
        return replace(
            check,
            accuracy=accuracy,
            interval=[low, high],
            moved=shift.moved if check.shifted else [],
            shares=_mean_shares([part["shares"] for part in found["parts"]], sizes),
            worth_labelling=found["worth_labelling"],
        )

    def _distance(self, posterior: Posterior) -> float:
        """From the sources, or from a domain that the run is adapted to, if that is nearer."""
        furthest = self.run.adapter.knowledge().facts.greatest_distance
        if furthest is None:
            return 0.0
        effect, shares = posterior.b + posterior.c, posterior.shares
        squares = min(shares @ np.square(effect - known).sum(1) for known in self._known_effects)
        limit = (UNSEEN_MARGIN * furthest) ** 2 + shares @ posterior.variance.sum(1)
        return float(np.sqrt(squares / limit))

    @cached_property
    def _known_effects(self) -> list[Any]:
        earlier = self.run.adapter.earlier()
        return [
            0,
            *(part.posterior.b + part.posterior.c for part in (earlier.parts if earlier else ())),
        ]

    def _own_data(self, data: Any, data_dir: str | Path | None) -> Splits:
        run, cause = self.run, "It was passed from Python."
        if data is not None or run.config.data is not None:
            try:
                return stored_splits(run.saved, data, data_dir)
            except InputError as error:
                cause = str(error)
        raise InputError(
            f"The run in {run.path} did not save what checking needs, and its training data is "
            f"not at hand. {cause} Name that data, as in `pyro-dg check RUN INPUT --data PATH` or "
            "run.check(inputs, data=...), or train again."
        )


def _mean_shares(parts: list[dict[str, Any]], sizes: list[int]) -> dict[str, dict[str, Any]]:
    return {
        name: {
            key: np.average([part[name][key] for part in parts], 0, sizes).tolist()
            for key in ("share", "interval")
        }
        for name in parts[0]
    }
