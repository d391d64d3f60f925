"""`check`, and the shifts that `predict` reports."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pyro_dg.console import track
from pyro_dg.datasets.examples import UNKNOWN, Examples, indices_by, natural_order
from pyro_dg.errors import InputError
from pyro_dg.newdomain import labelling
from pyro_dg.newdomain.adaptation.embedded import with_earlier
from pyro_dg.newdomain.adaptation.findings import findings, worth_labelling
from pyro_dg.newdomain.adaptation.fitting import Adaptation, answers_of
from pyro_dg.newdomain.adaptation.own_guides import names_weights
from pyro_dg.newdomain.checking import error
from pyro_dg.newdomain.checking.accuracy import Estimate, Judged, explains
from pyro_dg.newdomain.checking.monitor import ShiftMonitor
from pyro_dg.newdomain.checking.result import Check, next_step, too_few
from pyro_dg.newdomain.checking.shift import FEWEST_INPUTS
from pyro_dg.newdomain.inferring import inference_of
from pyro_dg.newdomain.of_run import (
    earlier_inputs,
    embedded_inputs,
    monitor_of,
    reference_of,
    require_adaptable,
    source_model_of,
)
from pyro_dg.outcomes.classes.chance import near_chance
from pyro_dg.prediction.finished import FinishedRun
from pyro_dg.prediction.heads import AdaptedHead
from pyro_dg.prediction.own_data import AS_RECORDED, OwnData
from pyro_dg.prediction.predicting import predict
from pyro_dg.prediction.predictions import Predictions, Shift
from pyro_dg.runs.folder import REFERENCE
from pyro_dg.runs.outputs import require_harmless


def predict_with_shifts(
    run: FinishedRun,
    stored: Iterable[Examples],
    labels_only: bool,
    batch_size: int | None,
    samples: int | None = None,
) -> Predictions:
    """The run's predictions, with their `shifts` if it has saved a reference."""
    monitor = monitor_of(run) if run.has(REFERENCE) else None
    chunks = monitor.over(stored) if monitor else stored
    _, predictions = predict(run.predictor, chunks, labels_only, batch_size, samples=samples)
    if monitor is None or len(predictions) < FEWEST_INPUTS:
        return predictions
    shifts = monitor.shifts(np.asarray(predictions.domains), predictions.p)
    return replace(predictions, shifts=shifts)


def check(
    run: FinishedRun,
    inputs: Any,
    reading: Mapping[str, Any],
    *,
    batch_size: int | None,
    own_data: OwnData = AS_RECORDED,
    labels: str | Path | None = None,
    out: str | Path | None = None,
    guide: str | Path | None = None,
) -> list[Check]:
    """`out` gets the inputs that are worth labelling, and `labels` is that table filled in."""
    if guide is not None and not names_weights(guide):
        raise InputError("`check` takes no other guide than weights that `amortize` wrote.")
    if out is not None:
        _require_room(out := Path(out).expanduser(), run.sources(inputs))
    inputs, answers = labelling.split_off_answers(inputs, run, reading, labels)
    monitor = ShiftMonitor(reference_of(run, own_data), run.with_gaps)
    infer, has_label = inference_of(run, own_data, guide=guide), []

    def stored() -> Iterator[Examples]:
        for chunk in monitor.over(run.read(inputs, reading)):
            has_label.append(chunk.is_labelled)
            yield chunk.with_classes(run.config.classes)

    embedded, own = embedded_inputs(run, stored(), batch_size)
    is_trained = embedded.is_labelled
    if embedded.has_classes:
        is_trained = np.isin(embedded.y, np.flatnonzero(source_model_of(run).prior.shares))
        embedded = replace(embedded, y=np.where(is_trained, embedded.y, UNKNOWN))
    embedded = answers.applied_to(embedded)
    # Where no label is a class of the run's, they name something else, such as folders of days.
    is_of_new_class = np.concatenate(has_label) & ~embedded.is_labelled & is_trained.any()
    embedded = replace(embedded, paths=np.where(is_of_new_class, "", embedded.paths))
    require_adaptable(run, embedded)
    domains, earlier = indices_by(embedded.domains), earlier_inputs(run)
    if max(map(len, domains)) < FEWEST_INPUTS:
        raise InputError(
            f"There are too few inputs to judge: {len(own):,} in all. Give at least "
            f"{FEWEST_INPUTS} of one domain, or take several domains as one by leaving their "
            "names out."
        )
    checks, questions, marked = [], [], (own.is_flagged, is_of_new_class)
    for rows in track(domains, "Checking"):
        name = str(embedded.domains[rows[0]])
        if len(rows) < FEWEST_INPUTS:
            checks.append(too_few(name, len(rows)))
            continue
        domain = embedded.take(rows)
        seen = with_earlier(domain, earlier, is_alone=len(domains) == 1)
        seen = seen.take(np.isin(seen.keys, domain.numbered_keys) | seen.is_labelled)
        adaptation, places = infer(seen), seen.rows_of(domain)
        shift = monitor.shifts(domain.domains, adaptation.p[places])[name]
        if isinstance(adaptation, Adaptation):
            marks = (np.isin(np.arange(len(seen)), places[m[rows]]) for m in marked)
            checks.append(_check_domain(run, adaptation, Judged(places, *marks), shift))
            asked = worth_labelling(adaptation)
        else:
            checks.append(error.check_domain(run, adaptation, places, shift))
            asked = adaptation.worth_labelling()
        is_answered, asked = answers.holds(seen), asked[: labelling.ROWS_FOR_A_DOMAIN]
        questions.append(seen.take(np.r_[asked, np.flatnonzero(is_answered)]))
    if out is not None:
        labelling.write_questions(Path(out), questions, run.predictor.outcome, inputs)
    return sorted(checks, key=lambda check: natural_order(check.domain))


def _require_room(out: Path, sources: list[Path]) -> None:
    require_harmless(out, sources)
    if out.suffix.lower() != ".csv":
        raise InputError(
            f"The inputs to label are written as CSV, not as {out}. End --out with .csv."
        )
    if out.exists():
        raise InputError(f"{out} is there already, and may hold labels. Choose another --out.")


def _check_domain(run: FinishedRun, adaptation: Adaptation, judged: Judged, shift: Shift) -> Check:
    seen, head = adaptation.embedded, run.predictor.adapted
    answers = (
        answers_of(head, seen).numpy() if isinstance(head, AdaptedHead) else seen.log_p
    ).argmax(1)
    has_labels = bool((seen.y != UNKNOWN).any())
    is_explained = explains(adaptation, reference_of(run).spreads)
    now = Estimate.of(adaptation, answers, judged, is_explained)
    adapted = answers_of(adaptation.head(), seen).numpy().argmax(1)
    adapted = np.where(judged.is_flagged, answers, adapted)
    gain = Estimate.of(adaptation, adapted, judged, is_explained).value - now.value
    if shift.distance <= 1 and not has_labels and (of_the_folds := _gain_in_the_folds(run)) < 0:
        gain = min(gain, of_the_folds)  # measured on domains like this one
    familiar = run.validation
    usual_accuracy = (familiar or {"accuracy": 1})["accuracy"]
    action, advice = next_step(
        of_new_classes=int(judged.is_of_new_class.sum()),
        has_labels=has_labels,
        is_shifted=shift.distance > 1,
        is_explained=is_explained,
        is_near_chance=_is_near_chance(familiar, len(run.config.classes)),
        width=now.high - now.low,
        drop=usual_accuracy - now.value if now.high < usual_accuracy else 0,
        gain=gain,
    )
    found = findings(adaptation, run.config.classes)
    return replace(
        Check(str(seen.domains[0]), len(judged.rows), action, advice),
        shifted=shift.distance > 1,
        distance=shift.distance,
        accuracy=now.value,
        interval=[now.low, now.high],
        moved=shift.moved if shift.distance > 1 else [],
        shares=_mean_shares(found["parts"]),
        gain=gain,
        labelled=found["labelled"],
        worth_labelling=found["worth_labelling"],
    )


def _gain_in_the_folds(run: FinishedRun) -> float:
    """What adapting gained on the held-out sources of a cross-validated run; or else 0."""
    unseen = run.plain_metrics.get("unseen")
    return unseen["adapted"]["accuracy"] - unseen["accuracy"] if unseen and unseen["adapted"] else 0


def _is_near_chance(familiar: dict[str, Any] | None, classes: int) -> bool:
    """On familiar data, and not merely for lack of a threshold or of examples."""
    found = near_chance({"val": familiar} if familiar else {}, classes)
    return any(not (own.ranks_well or own.is_in_doubt) for own in found)


def _mean_shares(parts: list[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    sizes = [part["inputs"] for part in parts]
    return {
        name: {
            key: np.average([part["shares"][name][key] for part in parts], 0, sizes).tolist()
            for key in ("share", "interval")
        }
        for name in parts[0]["shares"]
    }
