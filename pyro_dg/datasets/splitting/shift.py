"""Label shift on purpose, by dropping examples."""

import numpy as np

from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.splitting.holdout import ranks_in_class
from pyro_dg.errors import InputError, unknown_name

_STEEPEST_TILT = 30.0


def shift_sources(train: Examples, divergence: float, rng: np.random.Generator) -> Examples:
    """Thin each domain until its classes lie `divergence` nats from how they were.

    Class shares are tilted exponentially along a ranking of the classes. Each domain's ranking
    starts at another class, so that the domains move apart.
    """
    ranking = rng.permutation(np.unique(train.y[train.is_labelled]))
    domains = np.unique(train.d)
    keep = np.ones(len(train), bool)
    for place, domain in enumerate(domains):
        rows = np.flatnonzero((train.d == domain) & train.is_labelled)
        counts = np.bincount(train.y[rows], minlength=len(train.classes))
        favoured = np.roll(ranking, -(place * max(1, len(ranking) // len(domains))))
        favoured = favoured[counts[favoured] > 0]
        if len(favoured) > 1:
            shares = np.zeros(len(counts))
            shares[favoured] = _tilted(counts[favoured] / len(rows), divergence)
            keep[rows] = _thinned(train.y[rows], shares, rng)
    return train.take(keep)


def shift_test(test: Examples, wanted: dict[str, float], rng: np.random.Generator) -> Examples:
    """The most labelled test examples that have the `wanted` shares of the classes."""
    test = test.labelled()
    present = [test.classes[y] for y in np.unique(test.y)]
    if not present:
        raise InputError("test_shares needs labelled test examples. Give a --test-domain.")
    for name in wanted:
        if name not in present:
            raise unknown_name("test class", name, present)
    shares = np.array([wanted.get(name, 0.0) for name in test.classes])
    return test.take(_thinned(test.y, shares / shares.sum(), rng))


def _tilted(shares: np.ndarray, divergence: float) -> np.ndarray:
    from scipy.optimize import brentq
    from scipy.special import rel_entr, softmax

    def tilt(steepness: float) -> np.ndarray:
        return softmax(np.log(shares) - steepness * np.arange(len(shares)))

    def reached(steepness: float) -> float:
        return float(rel_entr(tilt(steepness), shares).sum())

    if (most := reached(_STEEPEST_TILT)) <= divergence:
        raise InputError(
            f"label_shift={divergence:g} is out of reach: at {most:.3g} nats, a source domain is "
            "down to one class. Choose less."
        )
    return tilt(brentq(lambda steepness: reached(steepness) - divergence, 0, _STEEPEST_TILT))


def _thinned(y: np.ndarray, shares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A mask of the largest subset with these shares. A class with any share keeps an example."""
    counts = np.bincount(y, minlength=len(shares))
    total = (counts[shares > 0] / shares[shares > 0]).min()
    quotas = np.maximum(np.rint(total * shares), shares > 0)
    return ranks_in_class(y, rng) < quotas[y]
