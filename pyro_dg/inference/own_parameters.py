"""The effect handler that keeps modules' parameters out of traces."""

from typing import Any

from pyro.poutine.messenger import Messenger
from torch import nn


class OwnParameters(Messenger):
    """Answers `pyro.module` with the module's own parameters, unseen by any outer handler.

    For an optimizer that already holds them: storing and tracing each one anew is the largest
    part of what Pyro adds to a step.
    """

    def _pyro_param(self, msg: Any) -> None:
        name, *values = msg["args"]
        # "$$$" is Pyro's mark for a module's parameter.
        if "$$$" in name and values and isinstance(values[0], nn.Parameter):
            msg["value"], msg["done"], msg["stop"] = values[0], True, True
