"""What the networks make of held-out data: bounds, terms by domain, the worst examples."""

import math
from typing import Any

import numpy as np

from pyro_dg.datasets.examples import Examples, names_of
from pyro_dg.inspection.probe import Probe
from pyro_dg.outcomes.intervals import standard_error
from pyro_dg.prediction.predictor import Arrays

WORST_EXAMPLES = 8
MOST_EXAMPLES_RESAMPLED = 256


def bounds_by_example(probe: Probe, examples: Examples, terms: Arrays, samples: int) -> Arrays:
    """The ELBO and the tighter bound of `examples`, which have these `terms`.

    The tighter one is costly, so a few examples stand for all in its gap to the ELBO: only the
    mean and the standard error of its entries have a meaning.
    """
    elbo = -np.sum([terms[site] for site in probe.roles.bound], axis=0, dtype=float)
    few = np.sort(np.random.default_rng(0).permutation(len(elbo))[:MOST_EXAMPLES_RESAMPLED])
    gaps = probe.tighter_bound(examples.take(few), samples) - elbo[few]
    tighter = elbo + gaps.mean()
    tighter[few] += (gaps - gaps.mean()) * len(elbo) / len(few)
    return {"elbo": elbo, "importance_weighted_bound": tighter}


def describe_bounds(probe: Probe, examples: Examples, bounds: Arrays) -> dict[str, Any]:
    shape = probe.model.problem.x_shape
    pixels = probe.predictor.kind.pixel_count(shape)
    bits = -bounds["elbo"].mean() / math.log(2) if probe.roles.is_discrete else None
    return {
        "n": len(examples),
        **{name: values.mean() for name, values in bounds.items()},
        "standard_errors": {
            name: standard_error(values, examples.groups) for name, values in bounds.items()
        },
        "bits_per_pixel": bits / pixels if bits and pixels else None,
        "bits_per_dimension": bits and bits / math.prod(shape),
    }


def by_domain(examples: Examples, terms: Arrays) -> list[dict[str, Any]]:
    present, place, sizes = np.unique(examples.d, return_inverse=True, return_counts=True)
    means = {site: np.bincount(place, nats) / sizes for site, nats in terms.items()}
    return [
        {"domain": name, "n": int(sizes[row]), "terms": {s: of[row] for s, of in means.items()}}
        for row, name in enumerate(names_of(present, examples.domains).tolist())
    ]


def worst_rows(probe: Probe, terms: Arrays) -> np.ndarray:
    """The examples with the lowest ELBO; for a baseline, with the highest loss."""
    nats = np.sum([terms[site] for site in probe.roles.bound or terms], axis=0)
    return np.argsort(nats)[::-1][:WORST_EXAMPLES]


def describe_examples(examples: Examples, terms: Arrays, rows: np.ndarray) -> list[dict[str, Any]]:
    return [
        {
            "path": str(examples.paths[row]),
            "domain": names_of(examples.d[row], examples.domains).item(),
            "label": names_of(examples.y[row], examples.classes).item(),
            "terms": {site: nats[row].item() for site, nats in terms.items()},
        }
        for row in rows
    ]
