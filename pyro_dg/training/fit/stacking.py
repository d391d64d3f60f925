"""The ridge regression that a run of numbers stacks on its networks."""

import numpy as np
import torch

from pyro_dg.datasets.examples import Examples
from pyro_dg.prediction.number_heads import LinearHead
from pyro_dg.prediction.predictor import Predictor

_MOST_VALUES = 2**22
_FEWEST_ROWS = 2048
_PENALTIES = np.logspace(-3, 5, 17)


def stack_linear(predictor: Predictor, train: Examples) -> None:
    """With the penalty that predicts each left-out example best.

    It takes the features without their curves and limits, since a spectrum's outcome lies in small
    differences between large features.
    """
    from sklearn.linear_model import RidgeCV  # slow to import

    known, most = train.labelled(), max(_FEWEST_ROWS, _MOST_VALUES // train.shape[0])
    sample = known.take(np.sort(np.random.default_rng(0).permutation(len(known))[:most]))
    preprocessor, y = predictor.preprocessor, predictor.outcome.targets(sample)
    x = preprocessor.linear(torch.from_numpy(sample.inputs()).to(predictor.device)).cpu().double()
    deviations = np.maximum(x.numpy().std(0), 1)  # a long tail's is far above that of its curve
    ridge = RidgeCV(_PENALTIES).fit(x.numpy() / deviations, y)
    tensors = {"weight": ridge.coef_ / deviations, "bias": ridge.intercept_}
    head = LinearHead({name: torch.tensor(own).float() for name, own in tensors.items()})
    predictor.linear, preprocessor.gives_linear = head.to(predictor.device), True
