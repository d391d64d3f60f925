"""The samples of a run's test domains that adapting is measured on."""

import numpy as np

DRAWS = 6
"""Of each situation for each run, spread over its test domains."""
FEWEST, MOST = 20, 300
SITUATIONS = ("whole", "skewed", "half", "one class", "20 inputs", "1 label", "5 labels")


def situations(y, domains, seed):
    """(situation, domain, rows, which of those are labelled). Only the others are scored."""
    names, sizes = np.unique(domains, return_counts=True)
    names = names[sizes >= FEWEST]
    for name in names:
        rows = np.flatnonzero(domains == name)
        yield "whole", name, rows, np.zeros(len(rows), bool)
    rng = np.random.default_rng([seed, len(y)])
    for name in np.resize(rng.permutation(names), DRAWS if len(names) else 0):
        rows = rng.permutation(np.flatnonzero(domains == name))
        classes, of, counts = np.unique(y[rows], return_inverse=True, return_counts=True)
        order, skew = rng.permutation(len(classes)), rng.dirichlet([0.5] * len(classes)) / counts
        subsets = {
            "skewed": rows[rng.random(len(rows)) < (skew / skew.max())[of]],
            "half": rows[order[of] < len(classes) / 2],
            "one class": rows[order[of] == 0],
            "20 inputs": rows[:FEWEST],
        }
        for situation, some in subsets.items():
            yield situation, name, some[:MOST], np.zeros(len(some[:MOST]), bool)
        ranks = np.cumsum(of[:, None] == np.arange(len(classes)), 0)[np.arange(len(rows)), of]
        for situation, count in (("1 label", 1), ("5 labels", 5)):
            is_kept = (ranks <= count) | (np.arange(len(rows)) < MOST)
            if (ranks[is_kept] > count).any():
                yield situation, name, rows[is_kept], ranks[is_kept] <= count


def scores(p, y):
    is_right = p.argmax(1) == y
    sizes = np.bincount(y)
    gaps = np.bincount(np.minimum(10 * p.max(1), 9).astype(int), p.max(1) - is_right)
    return {
        "accuracy": is_right.mean(),
        "balanced": np.mean(np.bincount(y, is_right)[sizes > 0] / sizes[sizes > 0]),
        "ece": np.abs(gaps).sum() / len(y),
    }
