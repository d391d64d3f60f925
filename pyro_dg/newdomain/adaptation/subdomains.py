"""Splitting a domain into the hidden sub-domains that its topics show."""

import warnings

import numpy as np

MOST_PARTS = 8
FEWEST_IN_A_PART = 40
LEAST_SEPARATION = 0.75
"""Of the silhouette, measured to the centres. One round cloud of topics scores about 0.6."""
SEPARATION_TOLERANCE = 0.04
"""More parts win if nearly as well separated: a mixed part does more harm than a spare one."""
MOST_CLASS_NMI = 0.3
"""Parts with more normalized mutual information with the class are classes, not sub-domains."""
_SAMPLE = 2000
_TRIES = 3


def split_by_topic(topics: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each input's part, from 0. `y` is the known or predicted class."""
    best, highest = np.zeros(len(y), np.int64), LEAST_SEPARATION
    if not topics.size:
        return best
    topics = topics.astype(np.float64)
    for count in range(2, min(MOST_PARTS, len(y) // FEWEST_IN_A_PART) + 1):
        distances = np.linalg.norm(topics[:, None] - _centres(topics, count), axis=-1)
        parts, (own, other) = distances.argmin(1), np.sort(distances, 1)[:, :2].T
        separation = np.mean((other - own) / (other + 1e-9))
        if (
            separation > max(highest - SEPARATION_TOLERANCE, LEAST_SEPARATION)
            and np.bincount(parts, minlength=count).min() >= FEWEST_IN_A_PART
            and _class_nmi(parts, y) <= MOST_CLASS_NMI
        ):
            best, highest = parts, max(highest, separation)
    return best


def _centres(topics: np.ndarray, count: int) -> np.ndarray:
    from scipy.cluster.vq import kmeans2, vq

    sample = topics[:: len(topics) // _SAMPLE + 1]
    with warnings.catch_warnings(action="ignore"):  # of empty clusters, which the caller rejects
        tries = [kmeans2(sample, count, minit="++", seed=seed)[0] for seed in range(_TRIES)]
    return min(tries, key=lambda centres: np.square(vq(sample, centres)[1]).sum())


def _class_nmi(parts: np.ndarray, y: np.ndarray) -> float:
    from sklearn.metrics import normalized_mutual_info_score  # slow to import, and seldom reached

    return normalized_mutual_info_score(parts, y, average_method="min")
