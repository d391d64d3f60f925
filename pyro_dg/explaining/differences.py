"""How the domains of a data set differ: in their labels, in gaps and in their inputs' traits."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pyro_dg.datasets.association import chi_square_tail
from pyro_dg.datasets.examples import Examples, indices_by
from pyro_dg.datasets.overview import names_present
from pyro_dg.datasets.reading import READERS
from pyro_dg.datasets.schema import Schema
from pyro_dg.datasets.traits import Traits

MOST_RANKED = 20
_BY_CHANCE = 0.01
"""What chance gives more often than this is not reported."""
_LEAST_ASSOCIATION = 0.01
_FEWEST_TO_NAME = 10
"""A smaller domain is not named as the lowest or the highest, unless all are that small."""
_FEWEST_SAMPLED, _MOST_SAMPLED = 30, 2000
_SAMPLED_BYTES = 2**25
_CHUNK_VALUES = 2**20
_RAREST_BIN = 0.005
"""A rarer one would decide the test by chance, where it falls into a small domain."""
_BIN_EDGES = np.arange(1, 8) / 8


def differences(examples: Examples, schema: Schema) -> dict[str, Any] | None:
    """Plain values, ready for JSON. Each list begins with the largest. None for one domain."""
    groups, named = indices_by(examples.d), names_present(examples.d, examples.domains)
    if len(groups) < 2:
        return None
    domains = [named[examples.d[rows[0]]] for rows in groups]
    samples = [_traits(part, schema) for part in _samples(examples, groups)]
    ranges = np.stack(
        [
            _exact_ranges(examples.take(rows), sample, schema)
            for rows, sample in zip(groups, samples, strict=True)
        ]
    )
    sizes = np.array(list(map(len, groups)))
    traits = replace(samples[0], values=np.concatenate([sample.values for sample in samples]))
    d = np.repeat(np.arange(len(groups)), [len(sample.values) for sample in samples])
    return _of_labels(examples, groups, domains) | {
        "gaps": _shares("feature", traits.names, ranges[:, 0], sizes, domains),
        "constant": _constants(traits, d, ranges, sizes, domains),
        "features": _ranked(traits, d, domains),
    }


def _of_labels(examples: Examples, groups: list[np.ndarray], domains: list[str]) -> dict[str, Any]:
    """A number is compared as a feature is."""
    if examples.outcome == "number":
        values = Traits(["outcome"], examples.values[np.concatenate(groups), None])
        d = np.repeat(np.arange(len(groups)), list(map(len, groups)))
        return {"class_shares": [], "outcome": _ranked(values, d, domains)}
    counts = [np.bincount(examples.y[r] + 1, minlength=len(examples.classes) + 1) for r in groups]
    labels = np.stack(counts)[:, 1:]
    shares = _shares("class", examples.classes, labels, labels.sum(1), domains)
    return {"class_shares": shares, "outcome": []}


def _samples(examples: Examples, groups: list[np.ndarray]) -> list[Examples]:
    each = _SAMPLED_BYTES // (math.prod(examples.shape) * examples.store.itemsize * len(groups))
    rng, size = np.random.default_rng(0), np.clip(each, _FEWEST_SAMPLED, _MOST_SAMPLED)
    return [examples.take(np.sort(rng.permutation(rows)[:size])) for rows in groups]


def _chunks(examples: Examples, schema: Schema) -> Iterator[Traits]:
    for chunk in examples.in_chunks(_CHUNK_VALUES // math.prod(examples.shape) + 1):
        traits = READERS[examples.kind].named_traits(chunk.inputs(), schema)
        yield replace(traits, values=np.where(np.isinf(traits.values), np.nan, traits.values))


def _traits(examples: Examples, schema: Schema) -> Traits:
    chunks = list(_chunks(examples, schema))
    return replace(chunks[0], values=np.concatenate([chunk.values for chunk in chunks]))


def _exact_ranges(domain: Examples, sample: Traits, schema: Schema) -> np.ndarray:
    """All of a domain is read where a sample could miss a gap, or suggests a constant."""
    _, lowest, highest = found = _ranges([sample])
    is_in_doubt = READERS[domain.kind].has_features or (lowest == highest).any()
    if len(sample.values) < len(domain) and is_in_doubt:
        return _ranges(_chunks(domain, schema))
    return found


def _ranges(chunks: Iterable[Traits]) -> np.ndarray:
    """[3, traits]: the number of gaps, and the lowest and highest value, which are NaN for none."""
    gaps, lowest, highest = 0, np.nan, np.nan
    for chunk in chunks:
        gaps = gaps + np.isnan(chunk.values).sum(0)
        lowest = np.fmin(lowest, np.fmin.reduce(chunk.values))
        highest = np.fmax(highest, np.fmax.reduce(chunk.values))
    return np.array([gaps, lowest, highest], float)


def _shares(
    what: str, names: Sequence[str], counts: np.ndarray, sizes: np.ndarray, domains: list[str]
) -> list[dict[str, Any]]:
    """Of each class, or of the gaps in each feature. `counts` is [domains, names]."""
    found = []
    for place in np.flatnonzero(counts.any(0)).tolist():
        shares = counts[:, place] / np.where(sizes > 0, sizes, np.nan)
        found.append({what: names[place]} | _by_domain(shares.tolist(), sizes, domains))
    return sorted(found, key=spread, reverse=True)


def spread(found: dict[str, Any]) -> float:
    """From the lowest domain to the highest."""
    return found["by_domain"][found["highest"]] - found["by_domain"][found["lowest"]]


def _by_domain(values: list[float], sizes: np.ndarray, domains: list[str]) -> dict[str, Any]:
    """`sizes` is how many examples each value rests on."""
    named = np.flatnonzero(sizes >= _FEWEST_TO_NAME)
    named = named if len(named) > 1 else np.flatnonzero(sizes)
    order = sorted(named, key=values.__getitem__)
    return {
        "lowest": domains[order[0]],
        "highest": domains[order[-1]],
        "by_domain": {domains[k]: values[k] for k in np.flatnonzero(sizes)},
    }


def _constants(
    traits: Traits, d: np.ndarray, ranges: np.ndarray, sizes: np.ndarray, domains: list[str]
) -> list[dict[str, Any]]:
    """Each trait that has one value, or none, in a domain, where the others make that unlikely."""
    found, (gaps, lowest, highest) = [], ranges.swapaxes(0, 1)
    is_constant, sampled = (lowest == highest) | np.isnan(lowest), np.bincount(d)
    for trait in np.flatnonzero(is_constant.any(0)).tolist():
        column, own = traits.values[:, trait], np.flatnonzero(is_constant[:, trait])
        values, is_empty = lowest[own, trait], np.isnan(lowest[own, trait])
        ordered, known = np.sort(column), np.bincount(d, ~np.isnan(column))
        alike = ordered.searchsorted(values, "right") - ordered.searchsorted(values)  # NaN too
        # A gap is one of all cells, and a value one of those that are filled.
        here = np.where(is_empty, sampled[own], known[own])
        elsewhere = np.where(is_empty, len(d), known.sum()) - here
        share = (alike - here + 0.5) / (elsewhere + 0.5)
        count = sizes[own] - np.where(is_empty, 0, gaps[own, trait])
        log_chances = np.log(share) * np.where(is_empty, count, count - 1)
        is_unlikely = log_chances < np.log(_BY_CHANCE)
        for rows in indices_by(np.nan_to_num(values[is_unlikely], nan=np.inf)):
            where = own[is_unlikely][rows]
            entry = {
                "feature": traits.names[trait],
                "value": traits.readable(trait, lowest[where[0], trait]),
                "domains": [domains[k] for k in where],
                "has_gaps": bool(gaps[where, trait].any()),
            }
            found.append((log_chances[is_unlikely][rows].sum(), entry))
    return [entry for _, entry in sorted(found, key=lambda pair: pair[0])]


def _ranked(traits: Traits, d: np.ndarray, domains: list[str]) -> list[dict[str, Any]]:
    """The traits whose known values depend on the domain most, in level or in spread."""
    tests = np.array([_association(_table(traits, k, d)) for k in range(len(traits.names))])
    strengths, chances = tests.T
    is_clear = (strengths > _LEAST_ASSOCIATION) & (chances < _BY_CHANCE / len(tests))
    return [
        {"feature": traits.names[k], "association": float(strengths[k])}
        | (_of_categories if k in traits.levels else _of_numbers)(traits, k, d, domains)
        for k in [k for k in np.argsort(-strengths, kind="stable") if is_clear[k]][:MOST_RANKED]
    ]


def _of_categories(traits: Traits, trait: int, d: np.ndarray, domains: list[str]) -> dict[str, Any]:
    """The share of the category that differs most."""
    table = _table(traits, trait, d)
    sizes = table.sum(1)
    shares = table / np.maximum(sizes, 1)[:, None]
    level = (sizes @ np.abs(shares - table.sum(0) / sizes.sum())).round(6).argmax()
    found = _by_domain(shares[:, level].tolist(), sizes, domains)
    return {"category": traits.levels[trait][level]} | found


def _of_numbers(traits: Traits, trait: int, d: np.ndarray, domains: list[str]) -> dict[str, Any]:
    """Means and deviations. Medians would hide a difference in a feature of zeros and ones."""
    column = traits.values[:, trait].astype(float)
    is_known = ~np.isnan(column)
    column, d = column[is_known], d[is_known]
    sizes = np.bincount(d, minlength=len(domains))
    means = np.bincount(d, column / sizes[d], len(domains))
    deviations = np.sqrt(np.bincount(d, np.square(column - means[d]) / sizes[d], len(domains)))
    found = _by_domain(means.tolist(), sizes, domains)
    return found | {"deviations": _by_domain(deviations.tolist(), sizes, domains)["by_domain"]}


def _table(traits: Traits, trait: int, d: np.ndarray) -> np.ndarray:
    """[domains, bins]: counts of the categories, or of numbers on and between pooled quantiles."""
    column = traits.values[:, trait]
    is_known = ~np.isnan(column)
    known = column[is_known]
    if trait in traits.levels:
        bins, width = known.astype(int), len(traits.levels[trait])
    else:
        cuts = np.sort(column)[(_BIN_EDGES * len(known)).astype(int)]
        bins, width = (
            cuts.searchsorted(known) + cuts.searchsorted(known, "right"),
            2 * len(cuts) + 1,
        )
    return np.bincount(d[is_known] * width + bins, minlength=(d[-1] + 1) * width).reshape(-1, width)


def _association(table: np.ndarray) -> tuple[float, float]:
    """Pearson's mean square contingency, less what chance gives, and its p-value."""
    table = table[:, table.sum(0) > _RAREST_BIN * table.sum()]
    table = table[table.any(1)]
    if min(table.shape) < 2:
        return 0.0, 1.0
    count, freedom = table.sum(), (table.shape[0] - 1) * (table.shape[1] - 1)
    expected = np.outer(table.sum(1), table.sum(0)) / count
    chi_square = (np.square(table - expected) / expected).sum()
    return (chi_square - freedom) / count, chi_square_tail(freedom, chi_square)
