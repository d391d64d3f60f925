"""What `auto` tries: the candidates that the kind of input names, with their settings completed."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from pyro_dg.console import quietly
from pyro_dg.errors import InputError
from pyro_dg.kinds import KINDS
from pyro_dg.kinds.recipe import Candidate
from pyro_dg.options import given_values
from pyro_dg.runs.choices import GuideLike, built_in_choices
from pyro_dg.runs.settings import Settings, of_method
from pyro_dg.training.setup.experiment import Experiment, prepare
from pyro_dg.training.setup.plan import make_plan
from pyro_dg.zoo import built_in_method

AUTO_SETTINGS = {"cross_validate": True}


def prepare_auto(
    data: Any, *, guide: GuideLike | None, data_dir: str | Path | None, **settings: Any
) -> Experiment:
    """The data is read and split once, for `erm`, whose settings are those that `auto` takes."""
    if guide is not None:
        raise InputError("auto chooses its own method, and takes no guide. Name a method instead.")
    settings = AUTO_SETTINGS | settings
    if not Settings.parse(built_in_method("erm"), settings).training.cross_validate:
        raise InputError(
            "auto chooses by cross-validation. Leave cross_validate out, or name a method."
        )
    return prepare(built_in_method("erm"), data, data_dir=data_dir, **settings)


def candidates_for(experiment: Experiment) -> tuple[Candidate, ...]:
    """Each holds all the settings in which it differs from another, or from the experiment."""
    assert experiment.given
    given = given_values(*experiment.given.groups)
    complete: list[Candidate] = []
    for candidate in KINDS[experiment.inputs.kind].candidates(experiment.inputs):
        own = _completed(candidate, given, experiment)
        # What the user has given may have made two of them the same.
        if all((other.method, other.settings) != (candidate.method, own) for other in complete):
            complete.append(Candidate(candidate.name, own, candidate.method))
    every = [experiment.settings.flat(), *(candidate.settings for candidate in complete)]

    def differing(own: dict[str, Any]) -> dict[str, Any]:
        return {k: v for k, v in own.items() if any(k not in o or o[k] != v for o in every)}

    return tuple(Candidate(c.name, differing(c.settings), c.method) for c in complete)


@quietly()
def _completed(candidate: Candidate, given: dict[str, Any], first: Experiment) -> dict[str, Any]:
    choices = built_in_choices(candidate.method)
    method = choices["method"].cls
    encoder = first.encoder_choice.settings if first.encoder_choice else {}
    asked = Settings.parse(method, {**encoder, **candidate.settings, **of_method(given, method)})
    as_read = first.dataset.settings.updated(given_values(asked.data.preprocessing))
    dataset = replace(first.dataset, settings=as_read)
    plan = make_plan(choices, asked, dataset, first.as_split, first.predictor.frozen_backbone)
    return plan.settings.flat()
