"""Made-up tables with many domains, for the kinds of shift that real data sets seldom show."""

from collections.abc import Callable
from functools import partial

import numpy as np

from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.from_arrays import from_arrays

NEW_DOMAINS = tuple(f"new{number}" for number in range(10))
_INPUTS_OF_A_NEW_DOMAIN = 400
_FAMILIES = ("any", "marker", "sensor", "score", "any", "clinic", "sensor", "score")
"""A marker alone tells the classes apart, and new sites miscalibrate it. A sensor's classes lie
far apart, and move far. A clinic's two classes overlap, and one is rare or varies in prevalence.
A score's classes are slices of one cloud, with no gap between them."""


def made_up_world(seed: int) -> Examples:
    """Lumpy, heavy-tailed classes, which each domain shifts, turns and gives shares of its own."""
    rng, family = np.random.default_rng([seed, 1]), _FAMILIES[seed % len(_FAMILIES)]
    between = partial(_log_uniform, rng)
    if family == "score":
        return _scored_world(rng)

    is_sensor, is_marker, is_clinic = (family == name for name in ("sensor", "marker", "clinic"))
    classes = int(rng.choice([3, 5, 6, 8, 10] if is_sensor else [2, 2, 2, 2, 3, 3, 4, 5, 7, 10]))
    classes = 2 if is_clinic else classes
    telling = int(between(1 + 4 * is_sensor, 3 + 2 * classes)) + (classes > 3)
    classes, telling = (min(classes, 2 + (classes > 5)), 1) if is_marker else (classes, telling)
    width = telling + int(between(1, 30))
    is_telling = np.arange(width) < telling

    means = rng.normal(size=(classes, 1, width)) * is_telling
    gaps = np.linalg.norm(means - means[:, 0], axis=-1) + 1e9 * np.eye(classes)
    gap = between(4, 10) if is_sensor else between(1, 2.6 if is_clinic else 6)
    means = means * gap / gaps.min(1).mean()
    is_simple = rng.random() < (0.7 if is_marker else 0.35)
    if is_marker:
        means = between(2, 5) * np.arange(classes)[:, None, None] * is_telling
    lumpiness = (not is_simple) * between(0.1, 1.5)
    lumps = means + lumpiness * rng.normal(size=(classes, 3, width)) * is_telling
    # As at several doses: a class lies along a ray, and each domain has its own mix of doses.
    has_doses = not (is_simple or is_marker) and rng.random() < 0.5
    lumps = lumps * np.exp(has_doses * rng.uniform(0.1, 0.6) * rng.normal(size=(classes, 3, 1)))
    spreads = np.exp((not is_simple) * rng.uniform(0, 0.4) * rng.normal(size=(classes, width)))
    tails = 100.0 if is_simple else between(3, 30)
    mixing = np.eye(width) + (rng.random() < 0.4) * rng.normal(size=(width, width)) / np.sqrt(width)

    shares = rng.dirichlet(np.full(classes, rng.choice([2, 100]))) + 0.08 / classes
    likeness = rng.choice([3, 30, 1000]) * classes
    shared, own, turn = (between(0.02, 1) * (rng.random() < 0.7) for _ in range(3))
    if is_sensor:
        shared, own = (gap * between(low, 0.45) for low in (0.05, 0.2))
        likeness = rng.choice([1.5 if has_doses else 10, 1000, 1000]) * classes
    if is_marker:
        shared, own, turn = shared / 3, own / 3, turn / 3
    if is_clinic:
        rarer = between(0.04, 0.15) if rng.random() < 0.45 else 0.45
        shares, likeness = np.array([1 - rarer, rarer]), 100 if rarer < 0.45 else 4
        shared, own, turn = between(0.1, 0.6), own / 2, turn / 2

    records = _records(rng, chance=0.3)

    def domain(count: int, reach: float, offset: float) -> tuple[np.ndarray, np.ndarray]:
        y = rng.choice(classes, count, p=rng.dirichlet(likeness * shares))
        noise = rng.standard_t(tails, (count, width)) * spreads[y]
        mixes = rng.dirichlet(np.full(3, 0.7 if has_doses else 1000), classes)
        x = lumps[y, (rng.random((count, 1)) > mixes[y, :2].cumsum(1)).sum(1)] + noise
        b, c = rng.normal(size=width), rng.normal(size=(classes, width))
        x += reach * (shared * b + own / 2 * c[y])
        x = x + reach * turn / 2 * x @ rng.normal(size=(width, width)) / np.sqrt(width)
        x[:, rng.integers(telling)] += offset * rng.choice([-1, 1])
        return np.c_[x @ mixing, records(count)], y

    sources = int(rng.choice([3, 4, 8] if is_clinic else [1, 2, 3, 3, 4, 8]))
    size = int(between(600 if is_clinic else 150, 1500) * np.sqrt(classes / 2) / sources)
    parts = {f"source{number}": domain(size, 1, 0) for number in range(sources)}
    for name in NEW_DOMAINS:
        offset = rng.uniform(0.5, 3) * (
            rng.random() < {"marker": 0.6, "clinic": 0}.get(family, 0.25)
        )
        parts[name] = domain(_INPUTS_OF_A_NEW_DOMAIN, rng.choice([0, 1, 1, 1, 2]), offset)
    return _joined(parts)


def _scored_world(rng: np.random.Generator) -> Examples:
    """The class is a cut score of the features. Domains differ in their cases, not in the score."""
    between = partial(_log_uniform, rng)
    classes, width = int(rng.choice([2, 2, 3, 3, 4])), int(between(4, 20))
    records, noise, reach = _records(rng, chance=0.7), between(0.03, 1.5), between(0.03, 0.7)

    def cases(count: int, reach: float) -> np.ndarray:
        x = rng.normal(size=(count, width)) + reach * rng.normal(size=width)
        return np.c_[x, records(count)]

    usual = np.concatenate([cases(100, reach) for _ in range(40)])
    slopes = rng.normal(size=usual.shape[1]) * (rng.random(usual.shape[1]) < 0.6)
    slopes /= usual.std(0) + 0.1
    bend, product = np.linalg.norm(slopes) * rng.uniform(0, 1.5, 2) * (rng.random(2) < 0.6)

    def score(x: np.ndarray) -> np.ndarray:
        exact = x @ slopes + x[:, 3] + bend * np.abs(x[:, 0]) + product * x[:, 1] * x[:, 2] / 2
        return exact + noise * (1 + np.linalg.norm(slopes)) * rng.normal(size=len(x))

    cuts = np.quantile(score(usual), rng.dirichlet(np.full(classes, 5)).cumsum()[:-1])

    def domain(count: int, reach: float) -> tuple[np.ndarray, np.ndarray]:
        return (x := cases(count, reach)), np.searchsorted(cuts, score(x))

    sources, size = int(rng.choice([3, 4, 8, 30])), between(500, 2500)
    parts = {f"source{number}": domain(int(size / sources), reach) for number in range(sources)}
    for name in NEW_DOMAINS:
        parts[name] = domain(_INPUTS_OF_A_NEW_DOMAIN, reach * rng.choice([0, 1, 1, 2]))
    return _joined(parts)


def _records(rng: np.random.Generator, chance: float) -> Callable[[int], np.ndarray]:
    """Draws a domain's further columns: categories at its own rates, and facts of the domain."""
    levels = rng.integers(2, 6, rng.integers(1, 5) * (rng.random() < chance))
    facts = rng.integers(1, 7) * (rng.random() < chance)

    def draw(count: int) -> np.ndarray:
        codes = [np.eye(k)[rng.choice(k, count, p=rng.dirichlet([3] * k))] for k in levels]
        return np.concatenate([*codes, np.tile(rng.normal(size=facts), (count, 1))], 1)

    return draw


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _joined(parts: dict[str, tuple[np.ndarray, np.ndarray]]) -> Examples:
    x, y = map(np.concatenate, zip(*parts.values(), strict=True))
    names = np.repeat(list(parts), [len(own) for _, own in parts.values()])
    return from_arrays(x.astype(np.float32), y, names)
