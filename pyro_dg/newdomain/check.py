"""`check`, and the shifts that `predict` reports."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from pyro_dg.console import track
from pyro_dg.datasets.examples import Examples, indices_by, natural_order
from pyro_dg.errors import InputError
from pyro_dg.newdomain.adaptation.embedded import EmbeddedInputs
from pyro_dg.newdomain.adaptation.files import as_embedded
from pyro_dg.newdomain.adaptation.findings import findings
from pyro_dg.newdomain.adaptation.fitting import Adaptation
from pyro_dg.newdomain.adaptation.posterior import Posterior
from pyro_dg.newdomain.checking.monitor import ShiftMonitor
from pyro_dg.newdomain.checking.result import Check, next_step, too_few
from pyro_dg.newdomain.checking.shift import FEWEST_INPUTS
from pyro_dg.newdomain.of_run import (
    adaptation_of,
    monitor_of,
    reference_of,
    require_adaptable,
    source_model_of,
)
from pyro_dg.prediction.finished import FinishedRun
from pyro_dg.prediction.own_data import AS_RECORDED, OwnData
from pyro_dg.prediction.predicting import predict
from pyro_dg.prediction.predictions import Predictions, Shift
from pyro_dg.runs.folder import REFERENCE

UNSEEN_MARGIN = 1.25
"""A network has fitted its sources, so any other domain lies a little further in its embedding."""


def predict_with_shifts(
    run: FinishedRun, stored: Iterable[Examples], labels_only: bool, batch_size: int
) -> Predictions:
    """The run's predictions, with their `shifts` if it has saved a reference."""
    monitor = monitor_of(run) if run.folder.has(REFERENCE) else None
    chunks = monitor.over(stored) if monitor else stored
    _, predictions = predict(run.predictor, chunks, labels_only, batch_size)
    if monitor is None:
        return predictions
    shifts = monitor.shifts(np.asarray(predictions.domains), predictions.probabilities)
    return replace(predictions, shifts=shifts)


def check(
    run: FinishedRun, stored: Iterable[Examples], batch_size: int, own_data: OwnData = AS_RECORDED
) -> list[Check]:
    monitor = ShiftMonitor(reference_of(run, own_data))
    embedder = source_model_of(run, own_data).embedder
    outputs, predictions = predict(run.predictor, monitor.over(stored), True, batch_size, embedder)
    domains, p = np.asarray(predictions.domains), predictions.probabilities
    embedded = as_embedded(outputs, domains=domains, paths=np.array(predictions.paths, object))
    require_adaptable(run, embedded)
    if not (shifts := monitor.shifts(domains, p)):
        raise InputError(
            f"There are too few inputs to judge: {len(p):,} in all. Give at least "
            f"{FEWEST_INPUTS} of one domain, or take several domains as one by leaving their "
            "names out."
        )
    earlier = adaptation_of(run)
    adapted_to = [part.posterior for part in earlier.parts] if earlier else []
    checks = [
        _check_domain(run, embedded.take(rows), p[rows].argmax(1), shifts[name], adapted_to)
        if (name := str(domains[rows[0]])) in shifts
        else too_few(name, len(rows))
        for rows in track(indices_by(domains), "Checking")
    ]
    return sorted(checks, key=lambda check: natural_order(check.domain))


def _check_domain(
    run: FinishedRun,
    embedded: EmbeddedInputs,
    answers: np.ndarray,
    shift: Shift,
    adapted_to: list[Posterior],
) -> Check:
    source_model, calibration = source_model_of(run), reference_of(run).accuracy
    classes, count = run.config.classes, len(embedded)
    adaptation = Adaptation.fitted(source_model, embedded)
    sizes = [len(part.rows) for part in adaptation.parts]
    furthest = source_model.summary.greatest_distance
    distances = [_distance(part.posterior, adapted_to, furthest) for part in adaptation.parts]
    distance, chance = max(shift.distance, float(np.average(distances, 0, sizes))), 1 / len(classes)
    accuracy = calibration.estimate(adaptation, answers)
    low, high = calibration.interval(accuracy, count, distance, chance)
    if run.predictor.adapted:
        # A posterior agrees with its own answers, even where adapting has gained nothing.
        plain = calibration.estimate(adaptation, embedded.log_p.argmax(1))
        low = min(low, calibration.interval(plain, count, distance, chance)[0])
    action, advice = next_step(
        distance,
        width=high - low,
        drop=(run.metrics["val"] or {"accuracy": 1})["accuracy"] - accuracy,
        changed=float(np.mean(adaptation.probabilities(embedded).argmax(1) != answers)),
        is_cautious=any(part.caution for part in adaptation.parts),
    )
    found = findings(adaptation, classes)
    check = Check(str(embedded.domains[0]), count, action, advice, distance > 1, distance)
    return replace(
        check,
        accuracy=accuracy,
        interval=[low, high],
        moved=shift.moved if check.shifted else [],
        shares=_mean_shares([part["shares"] for part in found["parts"]], sizes),
        worth_labelling=found["worth_labelling"],
    )


def _distance(posterior: Posterior, adapted_to: list[Posterior], furthest: float | None) -> float:
    """From the sources, or from a domain that the run is adapted to, if that is nearer."""
    if furthest is None:
        return 0.0
    effect, shares = posterior.b + posterior.c, posterior.shares
    known: list[Any] = [0, *(other.b + other.c for other in adapted_to)]
    squares = min(shares @ np.square(effect - other).sum(1) for other in known)
    limit = (UNSEEN_MARGIN * furthest) ** 2 + shares @ posterior.variance.sum(1)
    return float(np.sqrt(squares / limit))


def _mean_shares(parts: list[dict[str, Any]], sizes: list[int]) -> dict[str, dict[str, Any]]:
    return {
        name: {
            key: np.average([part[name][key] for part in parts], 0, sizes).tolist()
            for key in ("share", "interval")
        }
        for name in parts[0]
    }
