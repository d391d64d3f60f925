"""Summing up the training data for a model."""

import numpy as np

from pyro_dg.datasets.examples import UNKNOWN, Examples
from pyro_dg.kinds import KINDS
from pyro_dg.models.base import Problem
from pyro_dg.outcomes.numbers.outcome import Numbers
from pyro_dg.runs.settings import Settings


def describe_problem(train: Examples, domains: tuple[str, ...], settings: Settings) -> Problem:
    numbers = Numbers.of(train) if train.outcome == "number" else None
    classes, y = ((), np.full(len(train), UNKNOWN)) if numbers else (train.classes, train.y)
    # The last row and column count the examples whose domain or class is unknown (-1).
    counts = np.zeros((len(domains) + 1, len(classes) + 1))
    np.add.at(counts, (train.d, y), 1)
    labelled = counts[:, :UNKNOWN]
    if settings.training.balance_classes and classes:
        # With both balanced, the domains that have a class take turns within it.
        drawn = labelled > 0 if settings.training.balance_domains else labelled
        labelled = drawn * labelled.sum(0).mean() / np.maximum(drawn.sum(0), 1)
    return Problem(
        kind=train.kind,
        input_shape=train.shape,
        x_shape=KINDS[train.kind].explained_shape(train.shape, settings.method),
        classes=classes,
        domains=domains,
        class_counts=tuple(labelled.sum(0).tolist()),
        domain_counts=tuple(counts[:UNKNOWN].sum(1).tolist()),
        class_counts_by_domain=tuple(map(tuple, labelled[:UNKNOWN].tolist())),
        balances_domains=settings.training.balance_domains,
        numbers=numbers,
        data_size=len(train),
    )
