"""The ridge regression that a run of numbers stacks on its networks."""

import numpy as np
import torch

from pyro_dg.datasets.examples import Examples
from pyro_dg.prediction.number_heads import LinearHead
from pyro_dg.prediction.predictor import Predictor

_MOST_VALUES = 2**22
_FEWEST_ROWS = 2048
_PENALTIES = np.logspace(-3, 5, 17)


def linear_head(predictor: Predictor, train: Examples) -> LinearHead:
    """On the scaled features, with the penalty that predicts each left-out example best."""
    from sklearn.linear_model import RidgeCV  # slow to import

    known, most = train.labelled(), max(_FEWEST_ROWS, _MOST_VALUES // train.shape[0])
    sample = known.take(np.sort(np.random.default_rng(0).permutation(len(known))[:most]))
    stored = torch.from_numpy(sample.inputs()).to(predictor.device)
    _, x = predictor.preprocessor.views(stored)
    ridge = RidgeCV(_PENALTIES).fit(x.cpu().double().numpy(), predictor.outcome.targets(sample))
    tensors = {"weight": ridge.coef_, "bias": ridge.intercept_}
    head = LinearHead({name: torch.tensor(own).float() for name, own in tensors.items()})
    return head.to(predictor.device)
