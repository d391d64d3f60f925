"""Whether a domain's traits lie further from the sources than those do from each other.

A domain has an effect on the level and on the spread of each trait, beyond what its class shares
explain. The effects are normal, with variances learnt from the sources. All that this needs of new
inputs is their sums, so `predict` can follow any number of them.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import chdtri, ndtri

from pyro_dg.datasets.examples import indices_by

FEWEST_INPUTS = 20
NEGLIGIBLE_EFFECT = 0.1
"""In units of a trait's spread. Without it, enough inputs would make any difference count."""
FALSE_ALARMS = 0.03
"""For each of the two statistics, among domains like the sources."""
_LEAST_NOISE = 0.05
_FURTHEST_LEVEL = 4.0
_TRIALS_OF_A_SIZE = 60


@dataclass(frozen=True, eq=False)
class TraitScale:
    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def fit(cls, traits: np.ndarray) -> Self:
        known = [column[np.isfinite(column)] for column in traits.T]
        centre = np.array([np.median(own) if len(own) else 0 for own in known], traits.dtype)
        spread = np.nan_to_num(np.abs(traits - centre)).mean(0)
        return cls(centre, np.where(spread > 0, spread, 1e-3 * np.abs(centre) + 1e-6))

    def __call__(self, traits: np.ndarray) -> np.ndarray:
        """Each trait's level, and then each one's distance from its centre."""
        levels = self.levels(traits)
        return np.c_[levels, np.abs(levels)]

    def levels(self, traits: np.ndarray) -> np.ndarray:
        """Outliers count less, and gaps lie at the centre."""
        levels = np.arcsinh((traits - self.centre) / self.spread)
        levels[np.isnan(levels)] = 0
        return levels.clip(-_FURTHEST_LEVEL, _FURTHEST_LEVEL, out=levels)


@dataclass(frozen=True, eq=False)
class EffectPrior:
    """Over the effects that a new domain has on the measures of a `TraitScale`."""

    class_means: np.ndarray
    """[classes, measures]."""
    variance: np.ndarray
    noise: np.ndarray
    """The variance among the inputs of one domain."""
    limits: np.ndarray
    """How far held-out sources reach, in the root mean square and the largest of their scores."""
    known: np.ndarray
    """[domains, measures]: the sources' mean effect, and those that the run is adapted to."""

    @classmethod
    def fit(cls, measures: np.ndarray, p: np.ndarray, sources: np.ndarray) -> Self:
        """`p` holds predicted probabilities, as it will for new inputs."""
        mean = measures.mean(0)
        # The ridge leaves a class that is hardly ever predicted at the overall mean.
        class_means = mean + np.linalg.solve(p.T @ p + np.eye(p.shape[1]), p.T @ (measures - mean))
        parts = [measures[rows] - p[rows] @ class_means for rows in indices_by(sources)]
        count, effects = len(parts), np.stack([part.mean(0) for part in parts])
        noise = np.mean([part.var(0) for part in parts], axis=0) + _LEAST_NOISE
        by_chance = noise * np.mean([1 / len(part) for part in parts])
        between = effects.var(0) * count / max(count - 1, 1) - by_chance
        between = between.clip(0) * (1 + 1 / count)
        # A few sources say little about any one trait, so their variances are partly pooled.
        variance = (between + between.mean()) / 2 + NEGLIGIBLE_EFFECT**2
        prior = cls(
            class_means, variance, noise, _limits_by_chance(len(mean)), effects.mean(0)[None]
        )
        others = (effects.sum(0) - effects) / max(count - 1, 1)
        return replace(prior, limits=np.maximum(prior.limits, prior._reach_of(parts, others)))

    def scores(self, means: np.ndarray, shares: np.ndarray, count: int) -> tuple[float, np.ndarray]:
        """How far `count` inputs lie from the nearest known domain, and the measures' scores."""
        effects = means - shares @ self.class_means
        scores = min(self._scores(effects - self.known, count), key=self._distance)
        return self._distance(scores), scores

    def including(self, means: np.ndarray, shares: np.ndarray) -> Self:
        return replace(self, known=np.vstack([self.known, means - shares @ self.class_means]))

    def _distance(self, scores: np.ndarray) -> float:
        return float(np.max(_extremes(scores) / self.limits))

    def _scores(self, effects: np.ndarray, count: int) -> np.ndarray:
        return effects / np.sqrt(self.variance + self.noise / count)

    def _reach_of(self, parts: list[np.ndarray], others: np.ndarray) -> np.ndarray:
        """Of samples from each part, against the mean effect of the `others`."""
        rng, trials = np.random.default_rng(0), []
        for size in (FEWEST_INPUTS, 5 * FEWEST_INPUTS, None):
            for number in np.resize(rng.permutation(len(parts)), _TRIALS_OF_A_SIZE):
                part = parts[number]
                sample = part[rng.permutation(len(part))[:size]] if size else part
                effects = sample.mean(0) - others[number]
                trials.append(_extremes(self._scores(effects, len(sample))))
        return np.quantile(trials, 1 - FALSE_ALARMS, axis=0)


def gap_measures(traits: np.ndarray) -> np.ndarray:
    """Scaled so that gaps in one input of seven, where the sources had none, are a shift."""
    return 2.0 * np.isnan(traits)


def movements(scores: np.ndarray, gap_scores: np.ndarray, names: list[str]) -> list[dict[str, str]]:
    """Each trait that has clearly moved, and which way, the furthest first."""
    levels, spreads = scores.reshape(2, -1)
    sizes = np.abs([levels, spreads, gap_scores])
    # Gaps lie at the centre. A trait that has moved to one side is also further from its centre.
    ways = np.select(
        [sizes[2] > np.minimum(sizes.max(0), 4) - 1e-9, sizes[0] > np.minimum(sizes[1], 2)],
        [
            np.where(gap_scores > 0, "more gaps", "fewer gaps"),
            np.where(levels > 0, "higher", "lower"),
        ],
        np.where(spreads > 0, "more varied", "less varied"),
    )
    size = sizes.max(0)
    clear = np.argsort(-size, kind="stable")[: np.sum(size > max(size.max() / 2, 2))]
    return [{"trait": names[k], "way": str(ways[k])} for k in clear]


def _extremes(scores: np.ndarray) -> np.ndarray:
    """Drift moves many traits a little, and a fault moves one a lot."""
    return np.array([np.sqrt(np.square(scores).mean()), np.abs(scores).max()])


def _limits_by_chance(count: int) -> np.ndarray:
    """Of `_extremes`, for that many independent standard normal scores."""
    return np.array(
        [np.sqrt(chdtri(count, FALSE_ALARMS) / count), -ndtri(FALSE_ALARMS / 2 / count)]
    )
