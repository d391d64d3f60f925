"""Choosing the settings by adapting to source domains that the prior has not seen."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from pydantic import BaseModel
from scipy.special import log_softmax

from pyro_dg.models.new_domain import DomainPrior, NewDomainSettings
from pyro_dg.newdomain.adaptation.embedded import EmbeddedInputs
from pyro_dg.newdomain.adaptation.posterior import Observed, infer
from pyro_dg.newdomain.adaptation.prior import Cells, fit_prior

CANDIDATES = (
    NewDomainSettings(),
    NewDomainSettings(temperature=3, classifier_weight=0.4),
    NewDomainSettings(temperature=6, classifier_weight=0.7, class_scale=0.5),
)
"""From the boldest, which is the default, to the one that stays nearest to the classifier."""
MOST_HELD_OUT = 4
FEWEST_INPUTS = 30
MOST_INPUTS = 250
MAGNIFIED = 2.0
LEAST_LEAD = 0.003


class Rehearsal(BaseModel):
    """Mean accuracies over the held-out sources, whole and with their classes skewed."""

    sources: int
    plain: float
    adapted: float


@dataclass(frozen=True, eq=False)
class _Case:
    prior: DomainPrior
    embedded: EmbeddedInputs
    y: np.ndarray


def rehearse(
    e: np.ndarray, y: np.ndarray, d: np.ndarray, shares: np.ndarray
) -> tuple[NewDomainSettings, Rehearsal | None]:
    """The default, unless another candidate leads it clearly. None with too little to hold out."""
    if not (cases := held_out_cases(e, y, d, shares)):
        return CANDIDATES[0], None
    accuracies = np.array([[_accuracy(case, s) for case in cases] for s in CANDIDATES])
    leads = accuracies - accuracies[0]
    sure_leads = leads.mean(1) - leads.std(1) / np.sqrt(len(cases))
    best = int(sure_leads.argmax()) if sure_leads.max() > LEAST_LEAD else 0
    plain = np.mean([np.mean(case.embedded.log_p.argmax(1) == case.y) for case in cases])
    rehearsal = Rehearsal(
        sources=len({id(case.prior) for case in cases}),
        plain=plain,
        adapted=accuracies[best].mean(),
    )
    return CANDIDATES[best], rehearsal


def held_out_cases(e: np.ndarray, y: np.ndarray, d: np.ndarray, shares: np.ndarray) -> list[_Case]:
    sources, sizes = np.unique(d, return_counts=True)
    large = sources[sizes >= FEWEST_INPUTS] if len(sources) > 1 else sources[:0]
    rng = np.random.default_rng(0)
    held_out = rng.permutation(large)[:MOST_HELD_OUT]
    return [case for source in held_out for case in _cases(e, y, d, source, shares, rng)]


def _cases(
    e: np.ndarray,
    y: np.ndarray,
    d: np.ndarray,
    source: int,
    shares: np.ndarray,
    rng: np.random.Generator,
) -> Iterator[_Case]:
    """The source whole, with skewed shares, and with half of its classes.

    The network was trained on this source. So it is moved further out, as an unseen one would
    be, and the other sources' class means stand in for the network's classifier.
    """
    others = d != source
    shares = shares * np.isin(np.arange(len(shares)), y[others])
    if np.count_nonzero(shares) < 2:
        return
    shares = shares / shares.sum()
    prior = fit_prior(e[others], y[others], d[others], shares, CANDIDATES[0])
    e, y = e[~others & (shares[y] > 0)], y[~others & (shares[y] > 0)]
    if len(y) < FEWEST_INPUTS:
        return
    cells = Cells.found(y, np.zeros_like(y))
    means = cells.effects(e, len(shares))[0]
    e = e + (MAGNIFIED - 1) * (means - prior.mu @ np.linalg.inv(prior.basis))[y]
    logits = e @ prior.basis @ prior.mu.T - np.square(prior.mu).sum(1) / 2
    log_p = log_softmax(logits / 2 + np.log(shares + 1e-300), axis=1).clip(np.log(1e-8))
    skew = rng.dirichlet(np.full(len(cells.y), 0.5)) / cells.sizes
    half = rng.permutation(len(cells.y)) < len(cells.y) / 2
    for kept in (np.ones(len(cells.y)), skew / skew.max(), half):
        rows = rng.permutation(np.flatnonzero(rng.random(len(y)) < kept[cells.of]))[:MOST_INPUTS]
        yield _Case(prior, EmbeddedInputs.of(e[rows], log_p[rows]), y[rows])


def _accuracy(case: _Case, settings: NewDomainSettings) -> float:
    prior = replace(case.prior, settings=settings)
    observed = Observed.of(prior, case.embedded, prior.shares)
    return float(np.mean(observed.log_weights(infer(observed, False)).argmax(0) == case.y))
