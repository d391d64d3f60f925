"""How much of a model's answer rests on each feature of a table."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from pyro_dg.datasets.examples import UNKNOWN
from pyro_dg.datasets.feeding.batches import Batch

_ROWS, _FEWEST_ROWS, _MOST_VALUES = 2048, 64, 2**21


def reliance(predict: Callable[[Batch], Tensor], features: int, device: torch.device) -> np.ndarray:
    """The variance of the predictions that each feature explains linearly, on made-up rows."""
    rows = int(np.clip(_MOST_VALUES // features, _FEWEST_ROWS, _ROWS))
    scaled = np.random.default_rng(0).standard_normal((1, rows, features), np.float32)
    x, unknown = torch.tensor(scaled, device=device), torch.full((1, rows), UNKNOWN, device=device)
    p = predict(Batch(x, x, unknown, unknown, False, False)).detach()[0]
    covariances = x[0].T.to(p.dtype) @ (p - p.mean(0)) / rows
    return covariances.square().sum(1).cpu().numpy()
