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
from pyro_dg.newdomain.adaptation.embedded import EmbeddedInputs

ITERATIONS = 8
BALANCED_ITERATIONS = 3
SHARE_PENALTY = 0.4
"""Nats for each example. Tempering makes two classes too cheap to merge, and this offsets it."""
MOST_SHARE_KL = 0.1
"""The KL from the prior's shares, at most, beyond what chance gives."""
CONSERVATIVE = {"temperature": 6.0, "classifier_weight": 1.0, "class_scale": 0.1}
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

    def relative_distance(self, prior: DomainPrior) -> float:
        """`distance` as a multiple of what the prior expects so many inputs to reveal."""
        revealed = 1 - self.shares @ self.variance.sum(1) / (prior.B + prior.C).sum()
        return self.distance / np.sqrt(max(revealed, 1e-3) * (prior.B + prior.class_variance).sum())

    def linear(self, prior: DomainPrior) -> tuple[np.ndarray, np.ndarray]:
        """`weight @ e + bias` is each class's expected log-weight, less the classifier's term."""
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
    """One domain's inputs as the model takes it. Classes come first: [classes, inputs]."""

    prior: DomainPrior
    e: np.ndarray
    log_ratios: np.ndarray
    y: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, prior: DomainPrior, embedded: EmbeddedInputs, trained_shares: np.ndarray) -> Self:
        settings, y = prior.settings, embedded.y
        log_ratios = (embedded.log_p + log_prior_offset(trained_shares)).T
        room = settings.most_per_class * len(log_ratios) / embedded.weights.sum()
        counts = (
            np.where(y == UNKNOWN, min(room, 1), settings.label_weight) * settings.example_weight
        )
        e = embedded.e @ prior.basis
        return cls(prior, e, log_ratios, y, counts * embedded.weights)

    @cached_property
    def fixed(self) -> np.ndarray:
        """The part of each class's log-weight that no latent changes, labels included."""
        allowed = (self.y == UNKNOWN) | (self.y == np.arange(len(self.log_ratios))[:, None])
        term = self.prior.settings.classifier_weight * self.log_ratios
        return np.ascontiguousarray(np.where(allowed, term, -np.inf))

    def log_weights(self, posterior: Posterior) -> np.ndarray:
        weight, bias = posterior.linear(self.prior)
        return weight @ self.e.T + bias[:, None] + self.fixed

    def posterior_given(self, responsibilities: np.ndarray) -> Posterior:
        """Exact, given each input's probability of each class."""
        prior, weighted = self.prior, responsibilities * self.weights
        counts = weighted.sum(1)
        n = counts[:, None] / prior.settings.temperature
        sums = weighted @ self.e / prior.settings.temperature - n * prior.mu
        shrinkage = 1 / (1 + n * prior.C)  # the share of c's prior variance that remains
        b_variance = 1 / (1 / prior.B + (n * shrinkage).sum(0))
        b = b_variance * (sums * shrinkage).sum(0)
        c_variance = prior.C * shrinkage
        c = c_variance * (sums - n * b)
        return Posterior(b, b_variance, c, c_variance, shrinkage - 1, prior.alpha + counts)

    def coordinate_ascent(self, responsibilities: np.ndarray) -> Iterator[Posterior]:
        while True:
            posterior = self.posterior_given(responsibilities)
            yield posterior
            responsibilities = _softmax(self.log_weights(posterior))

    def elbo(self, posterior: Posterior) -> float:
        """With a guide for each y too, which makes it a lower bound on the summed-out ELBO."""
        log_weights = self.log_weights(posterior)
        top = log_weights.max(0)
        totals = top + np.log(np.exp(log_weights - top).sum(0))
        totals -= np.einsum("nd,nd->n", self.e, self.e) / (2 * self.prior.settings.temperature)
        return float(self.weights @ totals) - posterior.divergence(self.prior)

    def initializations(self, with_usual_shares: bool) -> Iterator[np.ndarray]:
        """Of the responsibilities. Coordinate ascent finds only a local optimum of the ELBO."""
        prior, total = self.prior, self.weights.sum()
        gap = self.weights @ self.e / total - prior.shares @ prior.mu
        b = gap * prior.B / (prior.B + prior.settings.temperature / total)
        none = np.zeros_like(prior.mu)
        moved = Posterior(b, none[0], none, none, none, prior.alpha * 1e3)
        responsibilities = _softmax(self.log_weights(moved))
        yield responsibilities
        plain = self.log_ratios + np.log(prior.shares + 1e-300)[:, None]
        yield _softmax(np.where(np.isfinite(self.fixed), plain, -np.inf))
        if (is_labelled := self.y != UNKNOWN).any():
            yield _softmax(self.log_weights(self.posterior_given(responsibilities * is_labelled)))
        if with_usual_shares:
            for _ in range(BALANCED_ITERATIONS):
                posterior = self.posterior_given(self._balanced(responsibilities))
                responsibilities = _softmax(self.log_weights(posterior))
            yield responsibilities

    def _balanced(self, responsibilities: np.ndarray) -> np.ndarray:
        """Rescaled towards the prior's shares, by Sinkhorn's algorithm."""
        responsibilities, scales = responsibilities + 1e-30, np.ones(len(responsibilities))
        for _ in range(_SCALINGS):
            scales = self.prior.shares / (
                responsibilities @ (self.weights / (scales @ responsibilities))
            )
            scales /= scales.max()
        scaled = responsibilities * scales[:, None]
        return scaled / scaled.sum(0)


def infer(observed: Observed, with_usual_shares: bool) -> Posterior:
    """The best optimum, unless it has unusual class shares that no label bears out.

    Classes may then be missing, and the ELBO is highest where they divide up the others. So the
    ascent starts from what a more conservative model finds.
    """
    highest = best_optimum(observed, with_usual_shares)
    is_labelled = (observed.y != UNKNOWN).any()
    if is_labelled or not with_usual_shares or has_usual_shares(observed, highest):
        return highest
    conservative = replace(observed, prior=observed.prior.with_settings(**CONSERVATIVE))
    return _local_optimum(
        observed, _softmax(conservative.log_weights(best_optimum(conservative, False)))
    )


def has_usual_shares(observed: Observed, posterior: Posterior) -> bool:
    by_chance = (len(posterior.shares) - 1) / len(observed.y)  # twice the mean of a fair sample
    return _share_kl(observed, posterior) < MOST_SHARE_KL + by_chance


def _share_kl(observed: Observed, posterior: Posterior) -> float:
    return rel_entr(posterior.shares, observed.prior.shares + 1e-9).sum()


def best_optimum(
    observed: Observed, with_usual_shares: bool, penalty: float = SHARE_PENALTY
) -> Posterior:
    optima = [
        _local_optimum(observed, start) for start in observed.initializations(with_usual_shares)
    ]
    penalty = penalty * observed.weights.sum() if with_usual_shares else 0
    return max(optima, key=lambda q: observed.elbo(q) - penalty * _share_kl(observed, q))


def _local_optimum(observed: Observed, start: np.ndarray) -> Posterior:
    return without_spurious_classes(
        observed, next(islice(observed.coordinate_ascent(start), ITERATIONS - 1, None))
    )


def without_spurious_classes(observed: Observed, posterior: Posterior) -> Posterior:
    """No class is quite Normal, so the ELBO gains if an absent class takes a piece of another.

    Such a spurious class is small, and the classifier supports it less than the class that it
    was split from. The two differ, but not in the way that they differ in the sources.
    """
    prior = observed.prior
    responsibilities = _softmax(observed.log_weights(posterior))
    classifier_p, usual_gaps = _softmax(observed.log_ratios), _gaps(prior.mu, prior.mu) + 1e-9
    is_labelled = np.isin(np.arange(len(prior.mu)), observed.y)
    is_left = responsibilities.sum(1) >= 1
    while is_left.sum() > 1:
        pairs = is_left[:, None] & is_left & ~np.eye(len(is_left), dtype=bool)
        kept = _gaps(prior.mu + posterior.c, prior.mu) / usual_gaps
        # [k, j]: the classifier's probability of j, summed over the members of k.
        support = (responsibilities * observed.weights) @ classifier_p.T
        is_weaker = support.diagonal()[:, None] + support.T < support.diagonal() + support
        is_small = (posterior.shares < SMALL_SHARE * prior.shares) & ~is_labelled
        suspects = np.where(pairs & is_small[:, None] & (is_weaker | is_labelled), kept, np.inf)
        spurious, absorbing = np.unravel_index(suspects.argmin(), suspects.shape)
        if suspects[spurious, absorbing] >= LEAST_GAP_KEPT * np.quantile(kept[pairs], 0.75):
            break
        responsibilities[absorbing] += responsibilities[spurious]
        responsibilities[spurious], is_left[spurious] = 0, False
        posterior = observed.posterior_given(responsibilities)
    return posterior


def _gaps(centres: np.ndarray, mu: np.ndarray) -> np.ndarray:
    """For each pair of classes, the inner product of their differences in `centres` and `mu`."""
    products = centres @ mu.T
    return products.diagonal()[:, None] + products.diagonal() - products - products.T


def log_prior_offset(trained_shares: np.ndarray) -> np.ndarray:
    """Takes the training prior out of log-probabilities, and rules out classes never seen."""
    return np.where(trained_shares > 0, -np.log(np.maximum(trained_shares, 1e-12)), IMPOSSIBLE)


def _softmax(log_weights: np.ndarray) -> np.ndarray:
    weights = np.exp(np.maximum(log_weights - log_weights.max(0), -200))
    return weights / weights.sum(0)


def _log_beta(alpha: np.ndarray) -> float:
    return float(gammaln(alpha).sum() - gammaln(alpha.sum()))
