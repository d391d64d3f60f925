"""Starting a new run from a finished run's weights."""

from collections.abc import Sequence

import torch

from pyro_dg.console import log
from pyro_dg.datasets.tables.columns import Columns
from pyro_dg.errors import InputError, listed
from pyro_dg.kinds.vector_scaling import Standardizer
from pyro_dg.nets.regression import Regressor
from pyro_dg.outcomes.numbers.outcome import Numbers
from pyro_dg.prediction.heads import within
from pyro_dg.runs.config import RunConfig
from pyro_dg.runs.folder import RunFolder
from pyro_dg.runs.migrations.tensors import read_weights
from pyro_dg.runs.saved import read_config
from pyro_dg.training.setup.experiment import Experiment
from pyro_dg.training.setup.matching_inputs import SharedInputs, offset_changes
from pyro_dg.training.setup.moving import NEW, Axis, Match, Tensors, counting_axes, moved

_OWN_SCALING = {f"preprocessor.{name}" for name in ("lowest", "highest", "keeps_far", "codes")}
"""Which values are far, and which are codes, is for the new data to say."""
_OF_TEXT_INPUTS = ("encoder_digest", "text_prefix", "other_columns", "categories")


def warm_start(experiment: Experiment) -> None:
    """Copy each weight of `init_from` that fits here. Classes, domains and inputs go by name."""
    if (source := experiment.settings.training.init_from) is None:
        return
    folder = RunFolder(source)
    config = read_config(folder)
    folder.require_finished()
    theirs, problem = read_weights(folder), experiment.model.problem
    inputs = _shared_inputs(config, experiment, theirs)
    matches = {
        "classes": _by_name(config.problem.classes, problem.classes),
        "domains": _by_name(config.problem.domains, problem.domains),
    } | ({"inputs": Match(inputs.sources, len(inputs.old))} if inputs else {})
    axes = counting_axes(experiment, [role for role, match in matches.items() if not match.is_same])
    fitting = _fitting(theirs, experiment, axes, matches)
    _require_most(fitting, config, experiment)
    if "preprocessor.shift" in fitting and problem.kind == "signal":
        sources = inputs.sources if inputs else list(range(problem.input_shape[0]))
        changes = offset_changes(config.data_schema, experiment.dataset.schema, sources)
        fitting["preprocessor.shift"] = fitting["preprocessor.shift"] + changes
    experiment.predictor.load_state_dict(fitting, strict=False)
    if inputs:
        _keep_lost_categories(inputs, theirs, experiment, [n for n in fitting if _reads(n, axes)])
    old, new_numbers = config.problem.numbers, problem.numbers
    if old and new_numbers and old.is_like(new_numbers):
        _keep_predictions(old, new_numbers, experiment, fitting)
    experiment.model.after_init_from({name.removeprefix("model.") for name in fitting})

    named = {"classes": problem.classes, "inputs": inputs.new if inputs else ()}
    for role, names in named.items():
        if new := [str(name) for k, name in enumerate(names) if matches[role].sources[k] == NEW]:
            log.warning(f"These {role} are not in {source}, and start afresh: {listed(new)}.")


def _keep_predictions(old: Numbers, new: Numbers, experiment: Experiment, fitting: Tensors) -> None:
    """Each run standardizes the outcome by its own training data."""
    for name, head in experiment.predictor.named_modules():
        if isinstance(head, Regressor) and f"{name}.location.weight" in fitting:
            head.restandardize((old.centre - new.centre) / new.scale, old.scale / new.scale)


def _by_name(old: Sequence[str], new: Sequence[str]) -> Match:
    """Letter case counts only where it tells two names of a run apart."""
    places = {name: k for k, name in enumerate(old)}
    if all(len(set(map(str.casefold, names))) == len(names) for names in (old, new)):
        places, new = {n.casefold(): k for n, k in places.items()}, [n.casefold() for n in new]
    return Match([places.get(name, NEW) for name in new], len(old))


def _shared_inputs(
    config: RunConfig, experiment: Experiment, theirs: Tensors
) -> SharedInputs | None:
    """None unless both runs have names for their inputs."""
    old, new = config.data_schema, experiment.dataset.schema
    if "text" in (old.kind, new.kind):
        if any(dict(old).get(name) != dict(new).get(name) for name in _OF_TEXT_INPUTS):
            raise InputError(
                f"The run in {experiment.settings.training.init_from} has other inputs than this "
                "one. Use its text_encoder and its other columns, or train without init_from."
            )
        return None
    if old.kind != new.kind or not (old.feature_columns and new.feature_columns):
        return None
    if not any(Columns("", new.feature_columns, new).matches(name) for name in old.feature_columns):
        raise InputError(
            f"The run in {experiment.settings.training.init_from} reads "
            f"{listed(old.feature_columns)}, and this data has none of them. Give its columns "
            "those names, or train without init_from."
        )
    inputs = SharedInputs(old, new)
    if (limits := theirs.get("preprocessor.limit")) is not None:
        # Nothing was learnt of a feature that had one value.
        inputs.sources = [NEW if limits[place] == 0 else place for place in inputs.sources]
    return inputs


def _fitting(
    theirs: Tensors, experiment: Experiment, axes: dict[str, list[Axis]], matches: dict[str, Match]
) -> Tensors:
    """With the scaling, since the copied layers expect inputs that are scaled as they were then."""
    fitting = {}
    for name, ours in experiment.predictor.state_dict().items():
        is_copied = (
            name.startswith(("model.", "guide.", "preprocessor.")) and name not in _OWN_SCALING
        )
        if is_copied and name in theirs:
            # A new input has no say at first.
            fresh = torch.zeros_like(ours.cpu()) if _reads(name, axes) else ours.cpu()
            if (tensor := moved(theirs[name], fresh, axes.get(name, []), matches)) is not None:
                fitting[name] = tensor
    if "preprocessor.scale" not in fitting:
        return {name: t for name, t in fitting.items() if not name.startswith("preprocessor.")}
    return fitting


def _reads(name: str, axes: dict[str, list[Axis]]) -> bool:
    """Whether it is the weight of a layer that takes the inputs."""
    counts_inputs = (axis.role == "inputs" and axis.number == 1 for axis in axes.get(name, ()))
    return name.endswith(".weight") and any(counts_inputs)


def _require_most(fitting: Tensors, config: RunConfig, experiment: Experiment) -> None:
    source, predictor = experiment.settings.training.init_from, experiment.predictor
    networks = [name for name in predictor.state_dict() if name.startswith(("model.", "guide."))]
    fresh = [name for name in networks if name not in fitting]
    if 2 * len(fresh) > len(networks):
        theirs = config.problem.outcome
        cure = (
            "Use its method, backbone and preset"
            if theirs.name == experiment.model.problem.outcome.name
            else f"That one predicts {theirs.plural}, and so has other default networks. Give the "
            "settings of its networks, from its config.json, or train without init_from"
        )
        raise InputError(
            f"Only {len(networks) - len(fresh)} of this run's {len(networks)} weight tensors fit "
            f"those of the {config.method} run in {source}. {cure}."
        )
    if fresh := [name for name, _ in predictor.named_parameters() if name in fresh]:
        log.warning(f"These weights do not fit those of {source} and start afresh: {listed(fresh)}")


def _keep_lost_categories(
    inputs: SharedInputs, theirs: Tensors, experiment: Experiment, weights: list[str]
) -> None:
    """A category that has no input here passes its weights on, so that no prediction changes."""
    scaler, ours = experiment.predictor.preprocessor, experiment.predictor.state_dict()
    if not isinstance(scaler, Standardizer):
        return
    lines = list(inputs.implied(within(theirs, "preprocessor"), scaler))
    # A layer that the model and the guide share has two names.
    for name in {ours[name].data_ptr(): name for name in weights}.values():
        weight, bias = ours[name], ours.get(name.removesuffix("weight") + "bias")
        if bias is not None and len(theirs[name]) == len(bias):
            for old, new, (slope, height) in lines:
                column = theirs[name][:, old].to(weight.device)
                weight[:, new] += slope * column
                bias += height * column
