"""Calibrating the value and the interval of a number."""

from typing import Any

import numpy as np
from torch import Tensor

from pyro_dg.outcomes.base import Calibration, Features


class ErrorCalibration(Calibration):
    def forward(self, logits: Tensor, features: Features | None) -> Tensor:
        return logits

    def fit(self, logits: np.ndarray, y: np.ndarray, d: np.ndarray, weights: np.ndarray) -> None:
        pass

    def summary(self) -> dict[str, Any]:
        return {}
