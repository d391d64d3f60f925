"""What a finished run makes of domains that it did not train on, whose labels are known."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from pyro_dg.datasets.examples import Examples, Splits, indices_by
from pyro_dg.models.new_domain import DomainPrior
from pyro_dg.newdomain.adaptation.source_model import SourceModel
from pyro_dg.newdomain.adaptation.subdomains import split_by_topic
from pyro_dg.prediction.heads import LEAST_PROBABILITY
from pyro_dg.prediction.predictor import Predictor

FEWEST_INPUTS = 20
_MOST_INPUTS, _MOST_DOMAINS, _MOST_SPOILT = 600, 10, 300

Origin = Literal["new", "familiar", "spoilt"]
"""A test domain; validation data; or either, with a fault added to its features."""


@dataclass(frozen=True)
class Domain:
    origin: Origin
    e: np.ndarray
    """In the prior's coordinates."""
    log_p: np.ndarray
    y: np.ndarray


@dataclass(frozen=True)
class HeldOut:
    prior: DomainPrior
    domains: list[Domain]

    @classmethod
    def of(cls, predictor: Predictor, splits: Splits) -> Self:
        """`splits` are past any frozen backbone."""
        source_model, rng = SourceModel.fit(predictor, splits), np.random.default_rng(0)
        shares = source_model.prior.shares

        def embedded(origin: Origin, examples: Examples) -> Iterator[Domain]:
            found = predictor.outputs(examples, labels_only=True, embed=source_model.embedder)
            assert found.embeddings is not None and found.plain is not None
            e = (found.embeddings @ source_model.prior.basis).astype(np.float32)
            log_p, y = np.log(np.maximum(found.plain, LEAST_PROBABILITY)), examples.y
            yield Domain(origin, e, log_p, y)
            if origin == "new" and found.topics is not None:
                parts = indices_by(split_by_topic(found.topics, log_p.argmax(1)))
                yield from (Domain(origin, e[r], log_p[r], y[r]) for r in parts if len(parts) > 1)

        def usable(examples: Examples, most: int) -> Examples:
            rows = np.flatnonzero(np.isin(examples.y, np.flatnonzero(shares)))
            return examples.take(rng.permutation(rows)[:most])

        tests = [usable(splits.test.take(rows), _MOST_INPUTS) for rows in indices_by(splits.test.d)]
        tests = sorted(tests, key=len, reverse=True)[:_MOST_DOMAINS]
        parts: list[tuple[Origin, Examples]] = [("new", test) for test in tests]
        parts.append(("familiar", val := usable(splits.val, _MOST_INPUTS)))
        if predictor.kind.has_features and predictor.frozen_backbone is None:
            clean = (usable(each, _MOST_SPOILT) for each in (val, val, *tests[:2]))
            parts += [("spoilt", _spoilt(each, predictor, rng)) for each in clean if len(each) > 1]
        domains = [
            d for origin, own in parts if len(own) >= FEWEST_INPUTS for d in embedded(origin, own)
        ]
        return cls(replace(source_model.prior, basis=np.zeros(0)), domains)


def _spoilt(examples: Examples, predictor: Predictor, rng: np.random.Generator) -> Examples:
    """With an offset, a gain, gaps or noise in a few features, mostly those that matter."""
    x, chances = examples.inputs(), predictor.reliance + 1e-12
    count = rng.choice([1, 1, 2, x.shape[1] // 3 + 1])
    columns = np.unique(
        rng.choice(len(chances), count, p=chances.astype(float) / chances.sum(dtype=float))
    )
    known = np.ma.masked_invalid(x[:, columns])
    mean, deviation = known.mean(0).filled(0), known.std(0).filled(0)
    match rng.choice(["offset", "offset", "gain", "gaps", "noise"]):
        case "offset":
            x[:, columns] += deviation * rng.choice([-1, 1], len(columns)) * rng.uniform(0.4, 1.6)
        case "gain":
            x[:, columns] = mean + (x[:, columns] - mean) * np.exp(rng.normal(0, 0.7))
        case "gaps":
            x[np.ix_(rng.random(len(x)) < rng.choice([0.3, 0.6, 1]), columns)] = np.nan
        case "noise":
            x[:, columns] += deviation * rng.normal(0, rng.uniform(0.5, 2), known.shape)
    return examples.with_inputs(x)
