"""Summing up the training data for a model."""

import numpy as np

from pyro_dg.datasets.examples import UNKNOWN, Examples
from pyro_dg.kinds import KINDS
from pyro_dg.models.base import Problem
from pyro_dg.runs.settings import Settings


def describe_problem(train: Examples, domains: tuple[str, ...], settings: Settings) -> Problem:
    # The last row and column count the examples whose domain or class is unknown (-1).
    counts = np.zeros((len(domains) + 1, len(train.classes) + 1))
    np.add.at(counts, (train.d, train.y), 1)
    labelled = counts[:, :UNKNOWN]
    if settings.training.balance_classes:
        by_class = labelled.sum(0)
        labelled = labelled * by_class.mean() / np.maximum(by_class, 1)
    return Problem(
        input_shape=train.shape,
        x_shape=KINDS[train.kind].explained_shape(train.shape, settings.method),
        classes=train.classes,
        domains=domains,
        class_counts=tuple(labelled.sum(0).tolist()),
        domain_counts=tuple(counts[:UNKNOWN].sum(1).tolist()),
        class_counts_by_domain=tuple(map(tuple, labelled[:UNKNOWN].tolist())),
    )
