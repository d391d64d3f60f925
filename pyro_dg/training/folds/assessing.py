"""What the folds show of the chosen settings: at unseen domains, at familiar ones, and adapted."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from pyro_dg.console import quietly
from pyro_dg.newdomain.adaptation.files import embed
from pyro_dg.newdomain.adaptation.fitting import Adaptation
from pyro_dg.newdomain.adaptation.numbers.held_out import HeldOutDomain
from pyro_dg.newdomain.checking.reference import usual_spreads
from pyro_dg.newdomain.preparing import fit_source_model, sample_domains
from pyro_dg.outcomes.base import Outcome
from pyro_dg.outcomes.labelled import Labelled
from pyro_dg.training.fit.finish import Unseen, calibrate
from pyro_dg.training.folds.dividing import Folds
from pyro_dg.training.folds.training import TrainedFold


def assess(
    folds: Folds, trained: Iterable[TrainedFold], outcome: Outcome
) -> tuple[Unseen, list[int]]:
    """With the epoch that each contender typically kept."""
    logits, is_usual, epochs, familiar, adapted, spreads = [], [], [], [], [], []
    held_out: list[HeldOutDomain] = []
    for fold in trained:
        predictor, splits = fold.experiment.predictor, fold.experiment.splits
        logits.append(fold.logits)
        is_usual.append(~predictor.preprocessor.has_wild_values(splits.test))
        epochs.append(fold.epochs)

        # From here on, the fold is treated as a run of its own, which knows nothing of its test.
        accuracy = None
        if len(val := splits.val):
            outputs = calibrate(predictor, val, predictor.outputs(val, labels_only=True))
            p = predictor.outcome.predictive(torch.from_numpy(outputs.logits)).numpy()
            familiar.append(outcome.labelled(val, p))
            accuracy = overall(outcome, familiar[-1]).get("accuracy")
        with quietly():
            source_model = fit_source_model(predictor, splits) if outcome.classes else None
            if folds.are_domains and not outcome.classes:
                held_out += sample_domains(predictor, splits, fold.logits, outcome)
        if source_model and len(val):
            spreads.append(usual_spreads(source_model, embed(predictor, source_model, val)))
        if source_model and folds.are_domains:
            inputs = embed(predictor, source_model, splits.test).without_labels()
            adaptation = Adaptation.fitted(source_model.given(validation_accuracy=accuracy), inputs)
            adapted.append(outcome.labelled(splits.test, adaptation.p))

    details = folds.summary() | {
        "familiar": overall(outcome, Labelled.joined(familiar)) if familiar else None,
        "adapted": outcome.metrics(Labelled.joined(adapted))
        if len(adapted) == len(folds)
        else None,
    }
    known = [own for own in spreads if own is not None]
    unseen = Unseen(
        folds.scored,
        np.concatenate(logits),
        np.concatenate(is_usual),
        details,
        np.median(known, 0) if known else None,
        held_out,
    )
    return unseen, np.ceil(np.median(epochs, 0)).astype(int).tolist()


def overall(outcome: Outcome, rows: Labelled) -> dict[str, Any]:
    return {name: value for name, value in outcome.metrics(rows).items() if name != "by_domain"}
