"""The accuracy to expect of a run's answers, and whether the model explains the inputs at all."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from pyro_dg.datasets.examples import UNKNOWN
from pyro_dg.nets.new_domain.accuracy import of_answers
from pyro_dg.newdomain.adaptation.fitting import Adaptation

EXPLAINED = (0.1, 2.0)
"""The variance that the model may leave, as multiples of that on validation data."""


@dataclass(frozen=True)
class Judged:
    """Some `rows` of an adaptation's inputs. The others lend their labels."""

    rows: np.ndarray
    is_flagged: np.ndarray
    is_of_new_class: np.ndarray
    """Both are for all the inputs. A label that the run cannot give is unknown to the posterior."""


@dataclass(frozen=True)
class Estimate:
    low: float
    value: float
    high: float

    @classmethod
    def of(
        cls, adaptation: Adaptation, answers: np.ndarray, judged: Judged, is_explained: bool
    ) -> Self:
        """Of the `answers`, which has one for each of the adaptation's inputs.

        A labelled input counts as it is. The answer to a flagged one is a guess, which is right as
        often as its class occurs; but the flags may well fall on one class.
        """
        quantiles, y = _quantiles(adaptation, answers), adaptation.embedded.y
        is_flagged, is_new = judged.is_flagged, judged.is_of_new_class
        shares = adaptation.source_model.prior.shares
        quantiles[is_flagged] = 0, 0, 1
        quantiles[is_flagged, 1] = shares[answers[is_flagged]]
        if not is_explained:
            quantiles[:, 0] = np.minimum(quantiles[:, 0], 1 / np.count_nonzero(shares))
        # New classes may be as common among the other inputs as among the labelled ones.
        quantiles[:, :2] *= 1 - is_new.sum() / max(np.sum(is_new | (y != UNKNOWN)), 1)
        quantiles[is_new] = 0
        quantiles[y != UNKNOWN] = (answers == y)[y != UNKNOWN, None]
        return cls(*quantiles[judged.rows].mean(0).tolist())


def explains(adaptation: Adaptation, usual_spreads: np.ndarray | None) -> bool:
    """Whether some class shares and a likely shift account for the inputs."""
    ratios = np.ones(1) if usual_spreads is None else spreads(adaptation) / usual_spreads
    return bool(EXPLAINED[0] <= ratios.min() and ratios.max() <= EXPLAINED[1])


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
