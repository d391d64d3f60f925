"""Moving another run's weights to the places that their classes, domains and inputs have here."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pyro_dg.devices import seeded
from pyro_dg.kinds import KINDS
from pyro_dg.kinds.networks import Likelihood
from pyro_dg.models.base import Problem
from pyro_dg.nets.signals import SampleEncoder
from pyro_dg.runs.choices import build_networks
from pyro_dg.training.setup.experiment import Experiment

NEW = -1
Tensors = dict[str, Tensor]


class Match(NamedTuple):
    """Of the classes, the domains or the inputs of two runs."""

    sources: Sequence[int]
    """For each one here, its place in the other run, or NEW."""
    old_count: int

    @property
    def is_same(self) -> bool:
        return list(self.sources) == list(range(self.old_count))


class Axis(NamedTuple):
    """One that counts classes, domains or inputs."""

    role: str
    number: int
    widths: tuple[int, ...]
    """It runs through them once for each of these, with so many entries for each."""


def counting_axes(experiment: Experiment, roles: Sequence[str]) -> dict[str, list[Axis]]:
    """Whatever the model, they are the axes that grow with one more class, domain or input."""
    ours, axes = experiment.predictor.state_dict(), dict[str, list[Axis]]()
    for role in roles:
        networks = _networks_for(_WITH_ANOTHER[role](experiment), experiment)
        modules = dict(networks.named_modules(remove_duplicate=False))
        for name, larger in networks.state_dict().items():
            for number, size in enumerate(ours[name].shape if name in ours else ()):
                if growth := larger.shape[number] - size:
                    widths: tuple[int, ...] = (1,)
                    if role == "inputs":
                        widths = _input_widths(name, growth, modules, experiment.model.problem)
                    axes.setdefault(name, []).append(Axis(role, number, widths))
    return axes


def moved(
    theirs: Tensor, ours: Tensor, axes: Sequence[Axis], matches: Mapping[str, Match]
) -> Tensor | None:
    """What is new keeps its part of `ours`. None where the parts cannot be told apart."""
    is_known = torch.tensor(True)
    for role, axis, widths in axes:
        sources, count = torch.tensor(matches[role].sources).long(), matches[role].old_count
        sizes = (count * sum(widths), len(sources) * sum(widths))
        if not count or theirs.ndim != ours.ndim or (theirs.shape[axis], ours.shape[axis]) != sizes:
            return None
        starts = (count * sum(widths[:place]) for place in range(len(widths)))
        index = [
            (start + sources.clamp(min=0)[:, None] * width + torch.arange(width)).ravel()
            for start, width in zip(starts, widths, strict=True)
        ]
        theirs = theirs.index_select(axis, torch.cat(index))
        is_old = torch.cat([(sources != NEW).repeat_interleave(width) for width in widths])
        is_known = is_known & is_old.reshape(-1, *[1] * (ours.ndim - axis - 1))
    return torch.where(is_known, theirs, ours) if theirs.shape == ours.shape else None


def _input_widths(
    name: str, growth: int, modules: Mapping[str, nn.Module], problem: Problem
) -> tuple[int, ...]:
    for module, below in _holders(name, modules):
        if isinstance(module, Likelihood) and module.settings.log_scale is None:
            return growth // 2, growth // 2  # locations, then scales
        if isinstance(module, SampleEncoder) and below.startswith("of_frames"):
            return growth - 1, 1  # band powers, then means
    # Several entries for a feature come from a user's own layer, whose order is not known.
    return (1,) if KINDS[problem.kind].has_features else (growth,)


def _holders(name: str, modules: Mapping[str, nn.Module]) -> Iterator[tuple[nn.Module, str]]:
    parts = name.split(".")
    for depth in range(1, len(parts)):
        yield modules[".".join(parts[:depth])], ".".join(parts[depth:])


def _networks_for(problem: Problem, experiment: Experiment) -> nn.Module:
    with seeded(torch.device("cpu"), 0):
        method, chosen = experiment.settings.method, experiment.choices.get("guide")
        model, guide = build_networks(method, chosen, problem)
    shapes = (problem.input_shape, problem.x_shape)
    preprocessor = KINDS[problem.kind].preprocessor(*shapes, len(problem.domains))
    return nn.ModuleDict({"model": model, "guide": guide, "preprocessor": preprocessor})


def _with_another_class(experiment: Experiment) -> Problem:
    problem = experiment.model.problem
    return replace(
        problem,
        classes=(*problem.classes, ""),
        class_counts=(*problem.class_counts, 1.0),
        class_counts_by_domain=tuple((*row, 1.0) for row in problem.class_counts_by_domain),
    )


def _with_another_domain(experiment: Experiment) -> Problem:
    problem = experiment.model.problem
    return replace(
        problem,
        domains=(*problem.domains, ""),
        domain_counts=(*problem.domain_counts, 1.0),
        class_counts_by_domain=(*problem.class_counts_by_domain, problem.class_counts),
    )


def _with_another_input(experiment: Experiment) -> Problem:
    problem = experiment.model.problem
    shape = (problem.input_shape[0] + 1, *problem.input_shape[1:])
    x_shape = KINDS[problem.kind].explained_shape(shape, experiment.settings.method)
    return replace(problem, input_shape=shape, x_shape=x_shape)


_WITH_ANOTHER: dict[str, Callable[[Experiment], Problem]] = {
    "classes": _with_another_class,
    "domains": _with_another_domain,
    "inputs": _with_another_input,
}
