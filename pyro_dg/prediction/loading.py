"""From a run's folder to its predictor."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from torch import Tensor

from pyro_dg.devices import choose_device, seeded
from pyro_dg.errors import InputError
from pyro_dg.nets.backbones import rebuild_backbone
from pyro_dg.prediction.finished import FinishedRun
from pyro_dg.prediction.predictor import Predictor
from pyro_dg.runs.choices import Choices, build_networks
from pyro_dg.runs.folder import MODEL, RunFolder
from pyro_dg.runs.migrations.tensors import read_weights
from pyro_dg.runs.saved import SavedRun, read_metrics
from pyro_dg.runs.settings import Settings
from pyro_dg.runs.trust import Consent


def open_finished(folder: RunFolder, consent: Consent, device: str) -> FinishedRun:
    folder.require_finished()
    saved = SavedRun.open(folder, consent)
    read_metrics(folder)
    predictor = _with_all_members(saved, device)
    weights = read_weights(folder)
    try:
        predictor.load(weights)
    except (KeyError, RuntimeError) as error:
        for role in saved.changed_code:
            raise InputError(
                f"The run's weights do not fit the changed {role} {saved.config.code[role].name}. "
                "Give the code that it was trained with."
            ) from error
        raise folder.misfit(MODEL) from error
    return FinishedRun(saved, predictor)


def with_weights(saved: SavedRun, device: str, weights: Mapping[str, Tensor]) -> FinishedRun:
    """A run with networks of its own, from a predictor's `state_dict`."""
    predictor = _with_all_members(saved, device)
    predictor.load(weights)
    return FinishedRun(saved, predictor)


def rebuild_predictor(
    saved: SavedRun, device: str, further: Sequence[tuple[Choices, Settings]] = ()
) -> Predictor:
    """A run's first networks and any `further` members, still without their weights."""
    config, choices, method = saved.config, saved.choices, saved.settings.method
    recipe = config.backbone_recipe
    chosen = choose_device(device)
    with seeded(chosen, 0):
        frozen = rebuild_backbone(recipe, config.data_shape) if recipe and method.freeze else None
        problem = replace(config.problem, backbone_recipe=recipe)
        predictor = Predictor(*build_networks(method, choices.get("guide"), problem), frozen)
        for own, settings in further:
            predictor.add_member(*build_networks(settings.method, own.get("guide"), problem))
        return predictor.to(chosen)


def _with_all_members(saved: SavedRun, device: str) -> Predictor:
    return rebuild_predictor(saved, device, saved.members[1:])
