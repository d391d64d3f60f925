"""One fused optimizer for all parameters, and its learning-rate schedule."""

import math
from typing import Any

import torch
from pyro.optim import PyroOptim
from torch import Tensor, nn

from pyro_dg.nets.backbones import Backbone
from pyro_dg.runs.settings import TrainingSettings

_RISING_SHARE = 0.25


class FusedOptimizer(PyroOptim):
    """Pyro keeps an optimizer for each tensor, which doubles the step time of small networks."""

    def __init__(self, networks: nn.Module, settings: TrainingSettings):
        kind = torch.optim.AdamW if settings.optimizer == "adam" else torch.optim.SGD
        super().__init__(kind, {})
        self.settings = settings
        self.parameters = [p for p in networks.parameters() if p.requires_grad]
        backbones = [module for module in networks.modules() if isinstance(module, Backbone)]
        pretrained = {parameter for module in backbones for parameter in module.parameters()}
        groups = [
            {"params": [p for p in self.parameters if p not in pretrained], "factor": 1.0},
            {
                "params": [p for p in self.parameters if p in pretrained],
                "factor": settings.backbone_lr_factor,
            },
        ]
        options: Any = {"momentum": 0.9} if settings.optimizer == "sgd" else {}
        self.optimizer = kind(groups, weight_decay=settings.weight_decay, fused=True, **options)
        self.set_progress(0.0)
        self.skipped = torch.zeros(())
        """1 if the last gradient was not finite, and so was not applied."""

    def __call__(self, params: Any = None, *args: Any, **kwargs: Any) -> None:
        gradients = [p.grad for p in self.parameters if p.grad is not None]
        self.skipped = (~nn.utils.get_total_norm(gradients, foreach=True).isfinite()).float()
        # Fused optimizers read this on the device, as they do for GradScaler.
        self.optimizer.found_inf = self.skipped  # type: ignore[union-attr]
        self.optimizer.step()
        self.optimizer.zero_grad()

    def set_progress(self, progress: float) -> None:
        """Set the rate for a point between the start (0) and the end (1) of a phase."""
        rate = self.settings.learning_rate * rate_factor(self.settings.schedule, progress)
        for group in self.optimizer.param_groups:
            group["lr"] = rate * group["factor"]

    def tensors(self) -> dict[str, Tensor]:
        state = self.optimizer.state_dict()["state"]
        return {f"{i}.{name}": value for i in state for name, value in state[i].items()}

    def load_tensors(self, tensors: dict[str, Tensor]) -> None:
        state: dict[int, dict[str, Tensor]] = {}
        for key, value in tensors.items():
            index, name = key.split(".")
            state.setdefault(int(index), {})[name] = value
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})


def rate_factor(schedule: str, progress: float) -> float:
    if schedule == "constant":
        return 1.0
    if schedule == "step":
        return 1.0 if progress < 0.8 else 0.1
    if progress < _RISING_SHARE:
        return 0.04 + 0.96 * progress / _RISING_SHARE
    return (1 + math.cos(math.pi * (progress - _RISING_SHARE) / (1 - _RISING_SHARE))) / 2
