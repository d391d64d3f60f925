"""Inferring a new domain, whichever the run's outcome."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from pyro_dg.errors import InputError, listed
from pyro_dg.newdomain.adaptation.embedded import EmbeddedInputs
from pyro_dg.newdomain.adaptation.findings import findings
from pyro_dg.newdomain.adaptation.fitting import Adaptation
from pyro_dg.newdomain.adaptation.numbers.fitting import NumberAdaptation
from pyro_dg.newdomain.adaptation.own_guides import GuideLike
from pyro_dg.newdomain.adaptation.source_model import SourceModel
from pyro_dg.newdomain.of_run import number_model_of, source_model_of
from pyro_dg.outcomes.classes.prior_shift import complete_prior
from pyro_dg.prediction.finished import FinishedRun
from pyro_dg.prediction.own_data import AS_RECORDED, OwnData

Infer = Callable[[EmbeddedInputs], Adaptation | NumberAdaptation]
ClassPrior = Mapping[Any, float] | None


def inference_of(
    run: FinishedRun,
    own_data: OwnData = AS_RECORDED,
    class_prior: ClassPrior = None,
    guide: GuideLike | None = None,
) -> Infer:
    """It refuses what the run cannot do before any input is read."""
    if (numbers := run.config.problem.numbers) is None:
        source_model = with_known_shares(run, source_model_of(run, own_data), class_prior)
        return partial(Adaptation.fitted, source_model, guide=guide)
    refuse_options_of_classes(class_prior, guide)
    number_model = number_model_of(run)

    def infer(seen: EmbeddedInputs) -> NumberAdaptation:
        if len(domains := np.unique(seen.domains)) > 1:
            raise InputError(
                "An adapted run of numbers serves one domain, but these inputs, with any that it "
                f"was adapted to, have several: {listed([name or 'unnamed' for name in domains])}. "
                "Adapt the plain run to each in turn, or use `predict --adapt` for all at once."
            )
        return NumberAdaptation(number_model, numbers, seen)

    return infer


def refuse_options_of_classes(class_prior: ClassPrior, guide: GuideLike | None) -> None:
    if class_prior is not None or guide is not None:
        raise InputError(
            "This run predicts numbers, so it takes neither a class prior nor a guide of the new "
            "domain. Leave that out."
        )


def findings_of(
    run: FinishedRun, adaptation: Adaptation | NumberAdaptation, distances: Mapping[str, float] = {}
) -> dict[str, Any]:
    if isinstance(adaptation, NumberAdaptation):
        return adaptation.findings(distances.get(str(adaptation.embedded.domains[0])))
    return findings(adaptation, run.config.classes, distances)


def with_known_shares(
    run: FinishedRun, source_model: SourceModel, class_prior: ClassPrior
) -> SourceModel:
    if class_prior is None:
        return source_model
    trained = dict(zip(run.config.classes, source_model.prior.shares.tolist(), strict=True))
    return source_model.given(known_shares=complete_prior(class_prior, trained))
