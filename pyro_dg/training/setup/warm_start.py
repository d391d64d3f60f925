"""Starting a new run from a finished run's weights."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from pyro_dg.console import log
from pyro_dg.datasets.vectors.encoding import input_names
from pyro_dg.datasets.vectors.schema import VectorSchema
from pyro_dg.devices import seeded
from pyro_dg.errors import InputError, listed
from pyro_dg.models.base import Problem
from pyro_dg.runs.choices import build_networks
from pyro_dg.runs.config import RunConfig
from pyro_dg.runs.folder import RunFolder
from pyro_dg.runs.migrations.tensors import read_weights
from pyro_dg.runs.saved import read_config
from pyro_dg.training.setup.experiment import Experiment

Tensors = dict[str, Tensor]


def warm_start(experiment: Experiment) -> None:
    """Copy each weight of `init_from` that fits here. Classes and domains go by their names."""
    if (source := experiment.settings.training.init_from) is None:
        return
    folder = RunFolder(source)
    config = read_config(folder)
    folder.require_finished()
    theirs = read_weights(folder)
    ours = {name: value.cpu() for name, value in experiment.predictor.state_dict().items()}
    networks = [name for name in ours if name.startswith(("model.", "guide."))]
    theirs = _in_our_order(theirs, ours, config.problem, experiment)
    fitting = [
        name for name in networks if name in theirs and theirs[name].shape == ours[name].shape
    ]
    if 2 * len(fitting) < len(networks):
        raise InputError(
            f"Only {len(fitting)} of this run's {len(networks)} weight tensors fit those of the "
            f"{config.method} run in {source}. Use its method, backbone and preset."
        )
    if len(fitting) < len(networks):
        fresh = [name for name in networks if name not in fitting]
        log.warning(f"These weights do not fit those of {source} and start afresh: {listed(fresh)}")
    else:
        # The copied layers expect features that are standardized as they were then.
        fitting += [name for name in theirs if name.startswith("preprocessor.")]
    _warn_of_other_names(config, experiment)
    experiment.predictor.load_state_dict({name: theirs[name] for name in fitting}, strict=False)
    experiment.model.after_init_from({name.removeprefix("model.") for name in fitting})


def _in_our_order(theirs: Tensors, ours: Tensors, old: Problem, experiment: Experiment) -> Tensors:
    """Move what belongs to a class or a domain to the place that its name has here."""
    new, theirs = experiment.model.problem, dict(theirs)
    for role, grown in (("classes", _with_another_class), ("domains", _with_another_domain)):
        old_names, new_names = getattr(old, role), getattr(new, role)
        if old_names == new_names:
            continue
        # Whatever the model, the axes that count them are those that grow with one more.
        for name, larger in _weights_for(grown(new), experiment).items():
            if name in theirs and name in ours and theirs[name].ndim == larger.ndim:
                moved = _moved(theirs.pop(name), ours[name], larger.shape, old_names, new_names)
                theirs |= {} if moved is None else {name: moved}
    return theirs


def _moved(
    theirs: Tensor, ours: Tensor, larger: torch.Size, old: Sequence[str], new: Sequence[str]
) -> Tensor | None:
    """A name that is new keeps its part of `ours`. None where the parts cannot be told apart."""
    places = {name.casefold(): k for k, name in enumerate(old)} | {n: k for k, n in enumerate(old)}
    sources = torch.tensor(
        [places.get(n, places.get(n.casefold(), -1)) for n in new], dtype=torch.long
    )
    axes = [axis for axis in range(ours.ndim) if larger[axis] != ours.shape[axis]]
    if not axes:
        return theirs
    if not old or any((theirs.shape[a], ours.shape[a]) != (len(old), len(new)) for a in axes):
        return None
    is_known = torch.tensor(True)
    for axis in axes:
        theirs = theirs.index_select(axis, sources.clamp(min=0))
        is_known = is_known & (sources >= 0).reshape(-1, *[1] * (ours.ndim - axis - 1))
    return torch.where(is_known, theirs, ours) if theirs.shape == ours.shape else None


def _weights_for(problem: Problem, experiment: Experiment) -> Tensors:
    with seeded(torch.device("cpu"), 0):
        method, chosen = experiment.settings.method, experiment.choices.get("guide")
        model, guide = build_networks(method, chosen, problem)
    return nn.ModuleDict({"model": model, "guide": guide}).state_dict()


def _with_another_class(problem: Problem) -> Problem:
    return replace(
        problem,
        classes=(*problem.classes, ""),
        class_counts=(*problem.class_counts, 1.0),
        class_counts_by_domain=tuple((*row, 1.0) for row in problem.class_counts_by_domain),
    )


def _with_another_domain(problem: Problem) -> Problem:
    return replace(
        problem,
        domains=(*problem.domains, ""),
        domain_counts=(*problem.domain_counts, 1.0),
        class_counts_by_domain=(*problem.class_counts_by_domain, problem.class_counts),
    )


def _warn_of_other_names(config: RunConfig, experiment: Experiment) -> None:
    source, known = experiment.settings.training.init_from, set(map(str.casefold, config.classes))
    if new := [name for name in experiment.model.problem.classes if name.casefold() not in known]:
        log.warning(f"These classes are not in {source}, and start afresh: {listed(new)}.")
    theirs, ours = config.data_schema, experiment.dataset.schema
    old, features = (
        input_names(schema) if isinstance(schema, VectorSchema) else schema.feature_columns
        for schema in (theirs, ours)
    )
    if len(old) == len(features) and old != features:
        changed = [pair for pair in zip(old, features, strict=True) if pair[0] != pair[1]]
        before, now = zip(*changed, strict=True)
        cure = (
            "Give those columns the same categories, or train without init_from."
            if theirs.feature_columns == ours.feature_columns
            else "To keep their order, name them in feature_columns."
        )
        log.warning(
            f"The weights of the features {listed(before)} in {source} go by position to "
            f"{listed(now)}. {cure}"
        )
