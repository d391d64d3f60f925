"""The fast path: closed-form updates of `NewDomainGuide`, each of which raises the ELBO."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np
from scipy.special import digamma, gammaln, rel_entr

from pyro_dg.datasets.examples import UNKNOWN
from pyro_dg.models.new_domain import DomainPrior
from pyro_dg.prediction.adaptation.evidence import Evidence

SWEEPS = 8
BALANCED_SWEEPS = 3
PULL_OF_USUAL_SHARES = 0.4
"""Nats for each example. Tempering makes two classes too cheap to merge, and this offsets it."""
USUAL_SHARES = 0.1
"""The KL from the prior's shares, at most, beyond what chance gives."""
WARY = {"temperature": 6.0, "classifier_weight": 1.0, "class_scale": 0.1}
"""Settings under which the classes move together, and stay near the classifier's."""
SMALL_SHARE = 0.7
LEAST_GAP_KEPT = 0.5
IMPOSSIBLE = -1e4
_SCALINGS = 10


@dataclass(frozen=True, eq=False)
class Posterior:
    """The parameters of the guide for one domain. `c_variance` is that given b."""

    b: np.ndarray
    b_variance: np.ndarray
    c: np.ndarray
    c_variance: np.ndarray
    c_slope: np.ndarray
    alpha: np.ndarray

    @property
    def shares(self) -> np.ndarray:
        return self.alpha / self.alpha.sum()

    @property
    def log_shares(self) -> np.ndarray:
        return digamma(self.alpha) - digamma(self.alpha.sum())

    @property
    def variance(self) -> np.ndarray:
        """[classes, dim], of b + c."""
        return self.c_variance + np.square(1 + self.c_slope) * self.b_variance

    @property
    def distance(self) -> float:
        """How far an input's class has moved: the root mean square, in a class's deviations."""
        return float(np.sqrt(self.shares @ np.square(self.b + self.c).sum(1)))

    def remoteness(self, prior: DomainPrior) -> float:
        """`distance` as a multiple of what the prior expects so many inputs to reveal."""
        revealed = 1 - self.shares @ self.variance.sum(1) / (prior.B + prior.C).sum()
        return self.distance / np.sqrt(max(revealed, 1e-3) * (prior.B + prior.class_variance).sum())

    def linear(self, prior: DomainPrior) -> tuple[np.ndarray, np.ndarray]:
        """`weight @ e + bias` is each class's expected log-weight, without the classifier's say."""
        centres, temperature = prior.mu + self.b + self.c, prior.settings.temperature
        lengths = (np.square(centres) + self.variance).sum(1)
        return centres / temperature, self.log_shares - lengths / (2 * temperature)

    def divergence(self, prior: DomainPrior) -> float:
        """The KL from the prior."""
        b = (self.b_variance + self.b**2) / prior.B - 1 - np.log(self.b_variance / prior.B)
        c_squares = self.c_variance + self.c**2 + self.c_slope**2 * self.b_variance
        c = c_squares / prior.C - 1 - np.log(self.c_variance / prior.C)
        pi = (self.alpha - prior.alpha) @ self.log_shares
        pi += _log_beta(prior.alpha) - _log_beta(self.alpha)
        return float((b.sum() + c.sum()) / 2 + pi)


@dataclass(frozen=True, eq=False)
class Observed:
    """One domain's evidence as the model takes it. Classes come first: [classes, inputs]."""

    prior: DomainPrior
    e: np.ndarray
    opinion: np.ndarray
    y: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, prior: DomainPrior, evidence: Evidence, trained_shares: np.ndarray) -> Self:
        settings, y = prior.settings, evidence.y
        opinion = (evidence.log_p + opinion_offset(trained_shares)).T
        room = settings.most_per_class * len(opinion) / evidence.weights.sum()
        counts = (
            np.where(y == UNKNOWN, min(room, 1), settings.label_weight) * settings.example_weight
        )
        e = evidence.e @ prior.basis
        return cls(prior, e, opinion, y, counts * evidence.weights)

    @cached_property
    def fixed(self) -> np.ndarray:
        """The part of each class's log-weight that no latent changes, labels included."""
        allowed = (self.y == UNKNOWN) | (self.y == np.arange(len(self.opinion))[:, None])
        say = self.prior.settings.classifier_weight * self.opinion
        return np.ascontiguousarray(np.where(allowed, say, -np.inf))

    def log_weights(self, posterior: Posterior) -> np.ndarray:
        weight, bias = posterior.linear(self.prior)
        return weight @ self.e.T + bias[:, None] + self.fixed

    def posterior_given(self, memberships: np.ndarray) -> Posterior:
        """Exact, given each input's probability of each class."""
        prior, weighted = self.prior, memberships * self.weights
        counts = weighted.sum(1)
        n = counts[:, None] / prior.settings.temperature
        sums = weighted @ self.e / prior.settings.temperature - n * prior.mu
        left_open = 1 / (1 + n * prior.C)  # the share of c's prior variance that remains
        b_variance = 1 / (1 / prior.B + (n * left_open).sum(0))
        b = b_variance * (sums * left_open).sum(0)
        c_variance = prior.C * left_open
        c = c_variance * (sums - n * b)
        return Posterior(b, b_variance, c, c_variance, left_open - 1, prior.alpha + counts)

    def sweeps(self, memberships: np.ndarray) -> Iterator[Posterior]:
        while True:
            posterior = self.posterior_given(memberships)
            yield posterior
            memberships = _softmax(self.log_weights(posterior))

    def elbo(self, posterior: Posterior) -> float:
        """With a guide for each y too, which makes it a lower bound on the summed-out ELBO."""
        log_weights = self.log_weights(posterior)
        top = log_weights.max(0)
        totals = top + np.log(np.exp(log_weights - top).sum(0))
        totals -= np.einsum("nd,nd->n", self.e, self.e) / (2 * self.prior.settings.temperature)
        return float(self.weights @ totals) - posterior.divergence(self.prior)

    def starts(self, with_usual_shares: bool) -> Iterator[np.ndarray]:
        """Guesses at the classes. The ELBO has many peaks, and sweeps climb only the nearest."""
        prior, total = self.prior, self.weights.sum()
        gap = self.weights @ self.e / total - prior.shares @ prior.mu
        b = gap * prior.B / (prior.B + prior.settings.temperature / total)
        none = np.zeros_like(prior.mu)
        moved = Posterior(b, none[0], none, none, none, prior.alpha * 1e3)
        memberships = _softmax(self.log_weights(moved))
        yield memberships
        plain = self.opinion + np.log(prior.shares + 1e-300)[:, None]
        yield _softmax(np.where(np.isfinite(self.fixed), plain, -np.inf))
        if (is_labelled := self.y != UNKNOWN).any():
            yield _softmax(self.log_weights(self.posterior_given(memberships * is_labelled)))
        if with_usual_shares:
            for _ in range(BALANCED_SWEEPS):
                posterior = self.posterior_given(self._balanced(memberships))
                memberships = _softmax(self.log_weights(posterior))
            yield memberships

    def _balanced(self, memberships: np.ndarray) -> np.ndarray:
        """Rescaled towards the prior's shares, by Sinkhorn's algorithm."""
        memberships, scales = memberships + 1e-30, np.ones(len(memberships))
        for _ in range(_SCALINGS):
            scales = self.prior.shares / (memberships @ (self.weights / (scales @ memberships)))
            scales /= scales.max()
        scaled = memberships * scales[:, None]
        return scaled / scaled.sum(0)


def infer(observed: Observed, with_usual_shares: bool) -> Posterior:
    """The highest peak, unless it has unusual class shares that no label bears out.

    Classes may then be missing, and the ELBO is highest where they divide up the others. So the
    sweeps start from what a warier model finds.
    """
    highest = highest_peak(observed, with_usual_shares)
    is_labelled = (observed.y != UNKNOWN).any()
    if is_labelled or not with_usual_shares or has_usual_shares(observed, highest):
        return highest
    wary = replace(observed, prior=observed.prior.with_settings(**WARY))
    return _peak(observed, _softmax(wary.log_weights(highest_peak(wary, False))))


def has_usual_shares(observed: Observed, posterior: Posterior) -> bool:
    by_chance = (len(posterior.shares) - 1) / len(observed.y)  # twice the mean of a fair sample
    return _surprise(observed, posterior) < USUAL_SHARES + by_chance


def _surprise(observed: Observed, posterior: Posterior) -> float:
    return rel_entr(posterior.shares, observed.prior.shares + 1e-9).sum()


def highest_peak(
    observed: Observed, with_usual_shares: bool, pull: float = PULL_OF_USUAL_SHARES
) -> Posterior:
    peaks = [_peak(observed, start) for start in observed.starts(with_usual_shares)]
    pull = pull * observed.weights.sum() if with_usual_shares else 0
    return max(peaks, key=lambda q: observed.elbo(q) - pull * _surprise(observed, q))


def _peak(observed: Observed, start: np.ndarray) -> Posterior:
    return without_ghosts(observed, next(islice(observed.sweeps(start), SWEEPS - 1, None)))


def without_ghosts(observed: Observed, posterior: Posterior) -> Posterior:
    """No class is quite Normal, so the ELBO gains if an absent class takes a piece of another.

    Such a ghost is small, and the classifier believes in it less than in its host. It differs
    from the host, but not in the way that the two classes differ in the sources.
    """
    prior = observed.prior
    memberships = _softmax(observed.log_weights(posterior))
    beliefs, usual_gaps = _softmax(observed.opinion), _gaps(prior.mu, prior.mu) + 1e-9
    is_labelled = np.isin(np.arange(len(prior.mu)), observed.y)
    is_left = memberships.sum(1) >= 1
    while is_left.sum() > 1:
        pairs = is_left[:, None] & is_left & ~np.eye(len(is_left), dtype=bool)
        kept = _gaps(prior.mu + posterior.c, prior.mu) / usual_gaps
        belief = (memberships * observed.weights) @ beliefs.T  # [members of, belief in]
        is_weaker = belief.diagonal()[:, None] + belief.T < belief.diagonal() + belief
        is_small = (posterior.shares < SMALL_SHARE * prior.shares) & ~is_labelled
        suspects = np.where(pairs & is_small[:, None] & (is_weaker | is_labelled), kept, np.inf)
        ghost, host = np.unravel_index(suspects.argmin(), suspects.shape)
        if suspects[ghost, host] >= LEAST_GAP_KEPT * np.quantile(kept[pairs], 0.75):
            break
        memberships[host] += memberships[ghost]
        memberships[ghost], is_left[ghost] = 0, False
        posterior = observed.posterior_given(memberships)
    return posterior


def _gaps(centres: np.ndarray, mu: np.ndarray) -> np.ndarray:
    """For each pair of classes, the inner product of their differences in `centres` and `mu`."""
    products = centres @ mu.T
    return products.diagonal()[:, None] + products.diagonal() - products - products.T


def opinion_offset(trained_shares: np.ndarray) -> np.ndarray:
    """Takes the training prior out of log-probabilities, and rules out classes never seen."""
    return np.where(trained_shares > 0, -np.log(np.maximum(trained_shares, 1e-12)), IMPOSSIBLE)


def _softmax(log_weights: np.ndarray) -> np.ndarray:
    weights = np.exp(np.maximum(log_weights - log_weights.max(0), -200))
    return weights / weights.sum(0)


def _log_beta(alpha: np.ndarray) -> float:
    return float(gammaln(alpha).sum() - gammaln(alpha.sum()))
