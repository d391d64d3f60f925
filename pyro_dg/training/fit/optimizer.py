"""One fused optimizer for all parameters, and its learning-rate schedule."""

import math
from collections.abc import Set
from typing import Any

import torch
from pyro.optim import PyroOptim
from torch import Tensor, nn
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from pyro_dg.nets.backbones import Backbone
from pyro_dg.runs.settings import TrainingSettings

_RISING_SHARE = 0.25
_ADAM: Any = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False}
_SGD: Any = {"momentum": 0.9, "dampening": 0.0, "nesterov": False}
_MEMORIES = {"adam": ("exp_avg", "exp_avg_sq", "step"), "sgd": ("momentum_buffer",)}


class FusedOptimizer(PyroOptim):
    """Pyro keeps an optimizer for each tensor, which doubles the step time of small networks.

    It calls torch's functions, since their classes import the compiler, which takes seconds.
    """

    def __init__(
        self, networks: nn.Module, settings: TrainingSettings, undecayed: Set[Tensor] = frozenset()
    ):
        super().__init__(torch.optim.AdamW if settings.optimizer == "adam" else torch.optim.SGD, {})
        self.settings = settings
        backbones = [module for module in networks.modules() if isinstance(module, Backbone)]
        pretrained = {parameter for module in backbones for parameter in module.parameters()}
        trained = [p for p in networks.parameters() if p.requires_grad]
        undecayed = {*undecayed, *_named_as_undecayed(networks)}
        self.parameters = sorted(trained, key=lambda parameter: parameter in pretrained)
        self.groups: dict[tuple[float, float], list[nn.Parameter]] = {}
        """By their factor on the rate, and their weight decay."""
        for parameter in self.parameters:
            factor = settings.backbone_lr_factor if parameter in pretrained else 1.0
            decay = 0.0 if parameter in undecayed else settings.weight_decay
            self.groups.setdefault((factor, decay), []).append(parameter)
        self.memory: dict[Tensor, dict[str, Tensor]] = {}
        self.set_progress(0.0)
        self.skipped = torch.zeros(())
        """1 if the last gradient was not finite, and so was not applied."""

    def __call__(self, params: Any = None, *args: Any, **kwargs: Any) -> None:
        gradients = [p.grad for p in self.parameters if p.grad is not None]
        # As `get_total_norm`, less its sorting by device, which shows in a small step.
        norms = torch._foreach_norm(gradients) if gradients else [torch.zeros(())]
        self.skipped = (~torch.stack(norms).norm().isfinite()).float()
        with torch.no_grad():
            for (factor, decay), group in self.groups.items():
                if reached := [p for p in group if p.grad is not None]:
                    self._update(reached, self.rate * factor, decay)
        for parameter in self.parameters:
            parameter.grad = None

    def set_progress(self, progress: float) -> None:
        """Set the rate for a point between the start (0) and the end (1) of a phase."""
        self.rate = self.settings.learning_rate * rate_factor(self.settings.schedule, progress)

    def tensors(self) -> dict[str, Tensor]:
        return {
            f"{place}.{name}": value
            for place, parameter in enumerate(self.parameters)
            for name, value in self.memory.get(parameter, {}).items()
        }

    def load_tensors(self, tensors: dict[str, Tensor]) -> None:
        for key, value in tensors.items():
            place, name = key.split(".")
            self._memory_of(self.parameters[int(place)])[name].copy_(value)

    def _update(self, parameters: list[Any], rate: float, decay: float) -> None:
        # A GPU reads `found_inf` without making us wait. On a CPU, that costs a call a tensor.
        found_inf = None if self.skipped.is_cpu else self.skipped
        if found_inf is None and self.skipped:
            return
        memories = [self._memory_of(p) for p in parameters]
        names = _MEMORIES[self.settings.optimizer]
        kept = {name: [memory[name] for memory in memories] for name in names}
        gradients = [p.grad for p in parameters]
        shared: Any = {"lr": rate, "fused": True, "found_inf": found_inf, "maximize": False}
        shared["weight_decay"] = decay
        if self.settings.optimizer == "sgd":
            sgd(parameters, gradients, [*kept["momentum_buffer"]], **shared, **_SGD)
        else:
            means, squares, steps = kept.values()
            adamw(parameters, gradients, means, squares, [], steps, **shared, **_ADAM)

    def _memory_of(self, parameter: Tensor) -> dict[str, Tensor]:
        if parameter not in self.memory:
            self.memory[parameter] = {
                name: torch.zeros((), device=parameter.device)
                if name == "step"
                else torch.zeros_like(parameter)
                for name in _MEMORIES[self.settings.optimizer]
            }
        return self.memory[parameter]


def _named_as_undecayed(networks: nn.Module) -> list[Tensor]:
    """A module names in `undecayed` those of its parameters that have a meaning of their own."""
    return [m.get_parameter(n) for m in networks.modules() for n in getattr(m, "undecayed", ())]


def rate_factor(schedule: str, progress: float) -> float:
    if schedule == "constant":
        return 1.0
    if schedule == "step":
        return 1.0 if progress < 0.8 else 0.1
    if progress < _RISING_SHARE:
        return 0.04 + 0.96 * progress / _RISING_SHARE
    return (1 + math.cos(math.pi * (progress - _RISING_SHARE) / (1 - _RISING_SHARE))) / 2
