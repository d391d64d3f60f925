"""Moving class probabilities to another class prior."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pyro_dg.errors import InputError, listed, unknown_name

SHRINKAGE = 2.0
"""Imagined examples per class that pull an estimated prior towards the training prior."""


def shift_prior(probabilities: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Bayes' rule for a change of class prior: VBCLS's Eq. 8, normalized."""
    ratio = np.divide(new, old, out=np.zeros(len(old)), where=old > 0)
    shifted = np.maximum(probabilities, np.finfo(np.float32).tiny) * ratio
    return shifted / shifted.sum(axis=1, keepdims=True)


def estimate_prior(probabilities: np.ndarray, old: np.ndarray) -> np.ndarray:
    """The class prior of unlabelled inputs, by expectation-maximization with shrinkage."""
    imagined = SHRINKAGE * len(old) * old
    prior = old
    for _ in range(1000):
        counts = shift_prior(probabilities, old, prior).sum(axis=0) + imagined
        previous, prior = prior, counts / counts.sum()
        if np.abs(prior - previous).max() < 1e-7:
            break
    return prior


def complete_prior(given: Mapping[Any, float], old: Mapping[str, float]) -> np.ndarray:
    """Check a user's prevalences, and fill in the classes that they leave out."""
    named = {str(name): share for name, share in given.items()}
    for name, share in named.items():
        if name not in old:
            raise unknown_name("class", name, old)
        if share > 0 and old[name] == 0:
            raise InputError(f"The run saw no {name!r} in training. Leave it out of the prior.")
        if not 0 <= share <= 1:
            raise InputError(f"The prior of {name!r} is {share}. Give a share from 0 to 1.")
    total = sum(named.values())
    others = sum(share for name, share in old.items() if name not in named)
    if total > 1.011 or (not others and total < 0.989):  # 0.33 three times is close enough
        raise InputError(
            f"The class priors of {listed(named)} add up to {total:.3g}. Make them add up to 1, "
            "or leave out a class, which then gets the rest."
        )
    rest = max(1 - total, 0) / others if others else 0
    prior = np.array([named.get(name, share * rest) for name, share in old.items()])
    return prior / prior.sum()
