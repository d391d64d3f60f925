"""What an adaptation found, as JSON and in sentences."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import betaincinv, entr

from pyro_dg.datasets.examples import UNKNOWN, indices_by
from pyro_dg.errors import listed
from pyro_dg.newdomain.adaptation.fitting import Adaptation, Part

COVERAGE = 0.9
WORTH_LABELLING = 10

_CAUTIONS = {
    "no gain": "Adapting gained nothing on held-out sources",
    "far": "These inputs lie far outside what the sources lead the run to expect",
}
_PRIORS = {
    "groups": "The training data has a single domain, so its groups stood for domains.",
    "topics": "The training data has a single domain, so its topics stood for domains.",
    "default": "The training data has a single domain, so the prior is the default one.",
}


def findings(adaptation: Adaptation, classes: Sequence[str]) -> dict[str, Any]:
    """The content of `adaptation.json`."""
    embedded, source_model = adaptation.embedded, adaptation.source_model
    p, plain = adaptation.probabilities(embedded), np.exp(embedded.log_p)
    can_be_labelled = (embedded.y == UNKNOWN) & (embedded.paths != "")  # earlier ones have no name
    return {
        "inputs": len(embedded),
        "labelled": int(np.sum(embedded.y != UNKNOWN)),
        "changed": int(np.sum(p.argmax(1) != plain.argmax(1))),
        "parts": [_of_part(adaptation, part, p[part.rows], classes) for part in adaptation.parts],
        "worth_labelling": embedded.paths[_worth_labelling(p, plain, can_be_labelled)].tolist(),
        "sources": source_model.summary.model_dump(),
        "settings": source_model.prior.settings.model_dump(),
    }


def _of_part(
    adaptation: Adaptation, part: Part, p: np.ndarray, classes: Sequence[str]
) -> dict[str, Any]:
    embedded = adaptation.embedded.take(part.rows)
    shares, plain = part.posterior.shares, np.exp(embedded.log_p)
    low, high = share_intervals(shares, p, embedded.y, embedded.weights)
    # The model's own interval ignores its misfit, which shows in how the plain run differs.
    is_labelled = embedded.y[:, None] != UNKNOWN
    certain = np.where(is_labelled, embedded.y[:, None] == np.arange(len(shares)), plain)
    plain_shares = np.average(certain, 0, embedded.weights)
    low, high = np.minimum(low, plain_shares), np.maximum(high, plain_shares)
    if adaptation.source_model.known_shares is not None:
        low = high = shares
    return {
        "domain": str(embedded.domains[0]),
        "inputs": len(embedded),
        "labelled": int(np.sum(embedded.y != UNKNOWN)),
        "changed": int(np.sum(p.argmax(1) != plain.argmax(1))),
        "distance": part.posterior.distance,
        "caution": part.caution,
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


def _worth_labelling(p: np.ndarray, plain: np.ndarray, is_open: np.ndarray) -> np.ndarray:
    """The inputs of the highest entropy under both runs, from each predicted class in turn."""
    doubt, turn = entr((p + plain) / 2).sum(1), np.zeros(len(p))
    doubt[~is_open] = -1
    for rows in indices_by(p.argmax(1)):
        turn[rows[np.argsort(-doubt[rows], kind="stable")]] = np.arange(len(rows))
    order = np.lexsort((-doubt, turn))
    return order[is_open[order]][:WORTH_LABELLING]


def part_names(found: dict[str, Any]) -> list[str]:
    """What to call each part: its domain, with a number if topics have split that."""
    domains = [part["domain"] or "the new domain" for part in found["parts"]]
    counts, numbers = Counter(domains), {name: itertools.count(1) for name in domains}
    return [f"{name}, part {next(numbers[name])}" if counts[name] > 1 else name for name in domains]


def summary(found: dict[str, Any]) -> str:
    labels = f"{found['labelled']:,}" if found["labelled"] else "none"
    return (
        f"Adapted to {found['inputs']:,} inputs, {labels} of them labelled. "
        f"That changed {found['changed']:,} of their predictions."
    )


def cautions(found: dict[str, Any]) -> Iterator[str]:
    for caution, reason in _CAUTIONS.items():
        parts = zip(part_names(found), found["parts"], strict=True)
        if names := [name for name, part in parts if part["caution"] == caution]:
            where = f" for {listed(map(repr, names))}" if len(found["parts"]) > 1 else ""
            yield (
                f"{reason}, so the answers{where} stay near those before adapting. "
                "Label a few inputs of each class, and adapt again."
            )


def about_the_sources(found: dict[str, Any]) -> Iterator[str]:
    sources = found["sources"]
    if sources["taken_from"] in _PRIORS:
        yield _PRIORS[sources["taken_from"]]
    if sources["distance"] is not None:
        yield (
            "Distances are in standard deviations of a class, unlike those of `check`. A usual "
            f"source lies {sources['distance']:.1f} from the others, and the furthest "
            f"{sources['greatest_distance']:.1f}."
        )
    if rehearsal := sources["rehearsal"]:
        yield (
            f"In a rehearsal on {rehearsal['sources']} held-out sources, adapting took the "
            f"accuracy from {rehearsal['plain']:.3f} to {rehearsal['adapted']:.3f}."
        )
    else:
        yield "No source could be held out, so the settings are the default ones."
