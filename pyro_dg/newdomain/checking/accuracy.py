"""The accuracy to expect of a run's answers, and whether the model explains the inputs at all."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from pyro_dg.datasets.examples import UNKNOWN
from pyro_dg.nets.new_domain.accuracy import of_answers
from pyro_dg.newdomain.adaptation.fitting import Adaptation


@dataclass(frozen=True)
class Estimate:
    low: float
    value: float
    high: float

    @classmethod
    def of(
        cls, adaptation: Adaptation, answers: np.ndarray, rows: np.ndarray, is_flagged: np.ndarray
    ) -> Self:
        """Of the `answers` to these `rows` of the adaptation's inputs.

        A labelled input counts as it is. The answer to a flagged one rests on nothing, and so is
        right as often as its class occurs; but nothing bears that out.
        """
        quantiles, y = _quantiles(adaptation, answers), adaptation.embedded.y
        judged = adaptation.p[~is_flagged].sum(0) + adaptation.source_model.prior.shares
        by_chance = (judged / judged.sum())[answers[is_flagged]]
        least = np.minimum(by_chance, 1 / len(judged))
        quantiles[is_flagged] = np.c_[least, by_chance, np.ones_like(by_chance)]
        quantiles[y != UNKNOWN] = (answers == y)[y != UNKNOWN, None]
        return cls(*quantiles[rows].mean(0).tolist())


def spreads(adaptation: Adaptation) -> np.ndarray:
    """In each view: the variance that is left around the classes, however they have moved."""
    found = [
        p.amortized[1].sweep.fit.spreads[0].amin(0).numpy() for p in adaptation.parts if p.amortized
    ]
    return np.average(found, 0, [len(part.rows) for part in adaptation.parts])


@torch.no_grad()
def _quantiles(adaptation: Adaptation, answers: np.ndarray) -> np.ndarray:
    """For each input, those of its part."""
    quantiles, trained = (
        np.zeros((len(answers), 3)),
        np.flatnonzero(adaptation.source_model.prior.shares),
    )
    for part in adaptation.parts:
        assert part.amortized
        guide, found = part.amortized
        given = torch.tensor(answers[part.rows][found.rows[0].numpy()] == trained[:, None]).float()
        quantiles[part.rows] = guide.networks.accuracy(
            of_answers(found.samples, found.sweep, given[None])
        )[0]
    return quantiles
