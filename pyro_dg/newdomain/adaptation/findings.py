"""What an adaptation found, as JSON and in sentences."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import betaincinv, entr

from pyro_dg.datasets.examples import UNKNOWN, indices_by
from pyro_dg.newdomain.adaptation.fitting import Adaptation, Part

COVERAGE = 0.9
WORTH_LABELLING = 10

_PRIORS = {
    "groups": "The training data has a single domain, so its groups stood for domains.",
    "topics": "The training data has a single domain, so its topics stood for domains.",
    "default": "The training data has a single domain, so the prior is the default one.",
}


def findings(
    adaptation: Adaptation, classes: Sequence[str], distances: Mapping[str, float] = {}
) -> dict[str, Any]:
    """The content of `adaptation.json`. `distances` are those of `check`, by domain."""
    embedded = adaptation.embedded
    parts = [_of_part(adaptation, part, classes, distances) for part in adaptation.parts]
    return {
        **{
            count: sum(part[count] for part in parts) for count in ("inputs", "labelled", "changed")
        },
        "parts": parts,
        "worth_labelling": embedded.paths[worth_labelling(adaptation)[:WORTH_LABELLING]].tolist(),
        "sources": adaptation.source_model.summary.model_dump(),
    }


def _of_part(
    adaptation: Adaptation, part: Part, classes: Sequence[str], distances: Mapping[str, float]
) -> dict[str, Any]:
    embedded = adaptation.embedded.take(part.rows)
    is_labelled, labels = (
        embedded.y[:, None] != UNKNOWN,
        embedded.y[:, None] == np.arange(len(classes)),
    )
    p, plain = (np.where(is_labelled, labels, own) for own in (part.p, np.exp(embedded.log_p)))
    shares, plain_shares = (np.average(own, 0, embedded.weights) for own in (p, plain))
    # The guide hedges towards even shares, and the model's own posterior ignores its misfit.
    estimates = np.stack([shares, part.posterior.shares.flatten().numpy()])
    lows, highs = share_intervals(estimates, p, embedded.y, embedded.weights)
    low, high = np.minimum(lows.min(0), plain_shares), np.maximum(highs.max(0), plain_shares)
    if (known := adaptation.source_model.prior.known_shares) is not None:
        low = high = shares = known
    return {
        "domain": (domain := str(embedded.domains[0])),
        "inputs": len(embedded),
        "labelled": int(is_labelled.sum()),
        "changed": int(np.sum(part.p.argmax(1) != embedded.log_p.argmax(1))),
        "distance": distances.get(domain),
        "shares": {
            name: {"share": float(shares[k]), "interval": [float(low[k]), float(high[k])]}
            for k, name in enumerate(classes)
        },
    }


def share_intervals(
    shares: np.ndarray, p: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """An input counts only as far as its class is clear: the principle of missing information."""
    doubt = np.average(p * (1 - p) * (y == UNKNOWN)[:, None], 0, weights)
    mean = np.average(p, 0, weights)
    count = weights.sum() * np.clip(1 - doubt / (mean * (1 - mean) + 1e-12), 0.02, 1)
    a, b, tail = count * shares + 0.5, count * (1 - shares) + 0.5, (1 - COVERAGE) / 2
    low, high = betaincinv(a, b, tail), betaincinv(a, b, 1 - tail)
    return np.minimum(low, shares), np.maximum(high, shares)


def worth_labelling(adaptation: Adaptation) -> np.ndarray:
    """Its rows by their entropy under both runs, the highest from each predicted class in turn."""
    embedded, p = adaptation.embedded, adaptation.p
    is_open = (embedded.y == UNKNOWN) & (embedded.paths != "")  # earlier ones have no name
    doubt, turn = entr((p + np.exp(embedded.log_p)) / 2).sum(1), np.zeros(len(p))
    doubt[~is_open] = -1
    for rows in indices_by(p.argmax(1)):
        turn[rows[np.argsort(-doubt[rows], kind="stable")]] = np.arange(len(rows))
    order = np.lexsort((-doubt, turn))
    return order[is_open[order]]


def part_names(found: dict[str, Any]) -> list[str]:
    """What to call each part: its domain, with a number if topics have split that."""
    domains = [part["domain"] or "the new domain" for part in found["parts"]]
    counts, numbers = Counter(domains), {name: itertools.count(1) for name in domains}
    return [f"{name}, part {next(numbers[name])}" if counts[name] > 1 else name for name in domains]


def summary(found: dict[str, Any]) -> str:
    labels = f"{found['labelled']:,}" if found["labelled"] else "none"
    adapted = f"Adapted to {found['inputs']:,} inputs, {labels} of them labelled."
    if "centring" in found["sources"] and not found["changed"]:
        return f"{adapted} Held-out sources showed no gain without labels, so nothing changed."
    return f"{adapted} That changed {found['changed']:,} of their predictions."


def about_the_sources(found: dict[str, Any]) -> Iterator[str]:
    sources = found["sources"]
    if (taken_from := sources.get("taken_from")) in _PRIORS:
        yield _PRIORS[taken_from]
    if sources.get("held_out") == 0:
        yield "No source domain was held out in training, so the prior is the default one."
    if centring := sources.get("centring"):
        yield (
            f"At held-out sources, {centring:.0%} of a domain's mean prediction was an error, so "
            "that is taken off. The inputs must be typical of their domain, and not picked."
        )
