"""The error to expect at a new domain, and what to do about it."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pyro_dg.devices import seeded
from pyro_dg.guides.effects import EffectsGuide
from pyro_dg.newdomain.adaptation.numbers.fitting import NumberAdaptation, answers_of, as_batch
from pyro_dg.newdomain.adaptation.numbers.source_model import LABEL_COUNTS
from pyro_dg.newdomain.checking.result import Action, Check
from pyro_dg.prediction.finished import FinishedRun
from pyro_dg.prediction.number_heads import EffectsHead
from pyro_dg.prediction.predictions import Shift

NOTABLE = 0.1
"""A share of the RMSE."""
_DRAWS = 400
_MOST_JUDGED = 2000
_FEW = 5


def check_domain(
    run: FinishedRun, adaptation: NumberAdaptation, rows: np.ndarray, shift: Shift
) -> Check:
    """`rows` are the inputs to judge."""
    seen, unit, head = adaptation.embedded, adaptation.outcome.scale, run.predictor.adapted
    own = answers_of(head, seen) if isinstance(head, EffectsHead) else torch.tensor(seen.log_p)
    answers = [own, answers_of(adaptation.head(), seen)]
    usual = run.plain_metrics.get("unseen") or run.validation
    now, adapted = unit * _drawn_rmse(adaptation, rows, answers, max(shift.distance, 1))
    low, high = np.quantile(now, [0.05, 0.95]).tolist()
    rmse, once_adapted = np.sqrt(np.square([now, adapted]).mean(1)).tolist()
    gain, labelled = rmse - once_adapted, int(seen.is_labelled.sum())
    with_few = adaptation.source_model.trials.error[LABEL_COUNTS.index(_FEW)]
    action, advice = _next_step(
        gain=gain / rmse,
        needs_labels=labelled < _FEW,
        is_shifted=shift.distance > 1,
        gain_of_labels=None if with_few is None else 1 - with_few,
        is_worse=usual is not None and low > (1 + NOTABLE) * usual["rmse"],
        beats_the_mean=rmse < unit,
    )
    return replace(
        Check(str(seen.domains[0]), len(rows), action, advice),
        shifted=shift.distance > 1,
        distance=shift.distance,
        rmse=rmse,
        interval=[low, high],
        moved=shift.moved if shift.distance > 1 else [],
        gain=gain,
        labelled=labelled,
        worth_labelling=adaptation.names_worth_labelling(),
    )


def _drawn_rmse(
    adaptation: NumberAdaptation, rows: np.ndarray, answers: list[Tensor], distance: float
) -> np.ndarray:
    """[answers, draws], under the posterior predictive. A known label counts as it is."""
    model, batch = adaptation.source_model.model(distance), as_batch(adaptation.embedded)
    posterior = EffectsGuide(model).infer(batch)
    rows = np.random.default_rng(0).permutation(rows)[:_MOST_JUDGED]
    with seeded(torch.device("cpu"), 0):
        u, noise = posterior.draws(_DRAWS)
        errors = torch.distributions.StudentT(model.prior.df).sample((_DRAWS, len(rows)))
    y = batch.value[rows] + u @ batch.design[rows].T
    y += noise[:, None] * model.sigma(batch)[rows] * errors
    y = y.where(batch.y[rows].isnan(), batch.y[rows])
    return np.array([(y - own[rows, 0]).square().mean(1).sqrt().numpy() for own in answers])


def _next_step(
    *,
    gain: float,
    needs_labels: bool,
    is_shifted: bool,
    gain_of_labels: float | None,
    is_worse: bool,
    beats_the_mean: bool,
) -> tuple[Action, str]:
    """`gain_of_labels` is what a few did at held-out sources. Gains are shares of the RMSE."""
    label = f"Label {_FEW} or more of the inputs, and adapt with them."
    if gain >= NOTABLE / 2:
        return "adapt", f"Adapting should lower the error by about {gain:.0%}: adapt."
    if needs_labels and is_shifted:
        return "label", f"The inputs have shifted, and only labels tell what that costs. {label}"
    if needs_labels and gain_of_labels is None:
        return "label", f"No source was held out, so the error at a new one is a guess. {label}"
    if needs_labels and gain_of_labels is not None and gain_of_labels >= NOTABLE:
        return (
            "label",
            f"At held-out sources, {_FEW} labels cut the error by {gain_of_labels:.0%}. {label}",
        )
    if is_worse or not beats_the_mean:
        finding = "Expect more error than at the sources"
        finding = finding if beats_the_mean else "The error is as large as the outcome's own spread"
        return "train", f"{finding}. Train a new run that has these inputs among its sources."
    return "use", "The run should do as at its sources: use it."
