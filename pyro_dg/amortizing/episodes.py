"""Episodes: samples of held-out domains, thinned and labelled as users' samples are."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
import torch
import torch.nn.functional as F
from scipy.stats import entropy
from torch import Tensor

from pyro_dg.amortizing.held_out import Domain, HeldOut
from pyro_dg.datasets.examples import UNKNOWN
from pyro_dg.guides.samples import as_samples
from pyro_dg.models.new_domain import DomainPrior
from pyro_dg.nets.new_domain.samples import Samples

MADE_UP = "made-up worlds"
_SHARE_MADE_UP = 0.45
_ORIGINS = {"new": 0.72, "familiar": 0.1, "spoilt": 0.18}
_THINNINGS = {"whole": 0.49, "skewed": 0.23, "half": 0.12, "one class": 0.11, "rare": 0.05}
_LABELS = {"none": 0.63, "each class": 0.19, "drawn": 0.07, "doubtful": 0.09, "all": 0.02}
_SIZES = (20, 20, 40, 70, 70, 120, 120, 200, 200, 320)
_SHARE_UNTHINNED = 0.5
"""Of the samples that thinning has made small. Else a small size would betray a rare class."""
_LATER = 32
_SWAPPED = {"one class": 0.45, "half": 0.2}
_USUALLY_SWAPPED = 0.07
"""Of the episodes with labels: two classes have changed places, which only labels can tell."""


@dataclass(frozen=True)
class Episodes:
    """A batch with equally many classes. The answers are one-hot, [episodes, classes, inputs]."""

    samples: Samples
    answers: Tensor
    is_whole: Tensor
    """Whether the class shares are the domain's own."""
    is_familiar: Tensor
    is_swapped: Tensor
    later_e: Tensor
    later_log_p: Tensor
    later_answers: Tensor
    """Further inputs of the domain, at the class shares of training."""

    @classmethod
    def joined(cls, parts: Sequence["Episodes"]) -> "Episodes":
        samples = _joined(Samples, [part.samples for part in parts])
        return cls(Samples(**samples), **_joined(cls, parts))


def batches(
    pool: Mapping[str, Sequence[HeldOut]], size: int, rng: np.random.Generator
) -> Iterator[Episodes]:
    """Without end. Every real data set is drawn equally often."""
    real = [name for name in pool if name != MADE_UP]
    waiting: dict[int, list[tuple[HeldOut, np.ndarray]]] = defaultdict(list)
    while True:
        is_made_up = MADE_UP in pool and (not real or rng.random() < _SHARE_MADE_UP)
        runs = pool[MADE_UP if is_made_up else real[rng.integers(len(real))]]
        run = runs[int(rng.integers(len(runs)))]
        classes = np.flatnonzero(run.prior.shares)
        if rng.random() < (0.4 if len(classes) < 12 else 0.8):
            classes = rng.permutation(classes)[: rng.choice([2, 2, 3, 4, 6, 10])]
        waiting[len(classes)].append((run, classes))
        if len(waiting[len(classes)]) == size:
            count = int(rng.choice(_SIZES))
            drawn = (_episode(*each, count, rng) for each in waiting.pop(len(classes)))
            if episodes := [episode for episode in drawn if episode]:
                yield Episodes.joined(episodes)


def thinned(y: np.ndarray, how: str, rng: np.random.Generator) -> np.ndarray:
    """The rows that remain of a domain with the classes `y`."""
    classes, of, counts = np.unique(y, return_inverse=True, return_counts=True)
    order = rng.permutation(len(classes))
    kept = {
        "whole": np.ones(len(classes)),
        "skewed": rng.dirichlet(np.full(len(classes), 0.5)) / counts,
        "half": order < len(classes) / 2,
        "one class": order == 0,
        "rare": np.where(order == 0, 0.1, 1),
    }[how]
    return np.flatnonzero(rng.random(len(y)) < (kept / kept.max())[of])


def _episode(
    run: HeldOut, classes: np.ndarray, count: int, rng: np.random.Generator
) -> Episodes | None:
    domain, how = _some_domain(run, rng), _one_of(_THINNINGS, rng)
    places = np.full(domain.log_p.shape[1], UNKNOWN)  # as if the run knew no other classes
    places[classes] = np.arange(len(classes))
    if len(known := np.flatnonzero(places[domain.y] != UNKNOWN)) < 10:
        return None
    y, prior = places[domain.y[known]], _prior_of(run, classes)
    sample = thinned(y, how, rng)
    if len(sample) < min(count, len(y)) / 3 and rng.random() < _SHARE_UNTHINNED:
        how, sample = "whole", rng.permutation(len(y))[: len(sample)]
    sample = rng.permutation(sample)[: count if rng.random() < 0.97 else 5]
    chances = (prior.shares / np.maximum(np.bincount(y, minlength=len(classes)), 5))[y]
    both = np.concatenate([sample, rng.choice(len(y), _LATER, p=chances / chances.sum())])
    rows = known[both]
    prior, e, log_p = _jittered(prior, domain.e[rows], domain.log_p[rows][:, classes], rng)
    (e, later_e), (log_p, later_log_p), (y, later_y) = (
        (v[:-_LATER], v[-_LATER:]) for v in (e, log_p, y[both])
    )
    if rng.random() < 0.06:
        sizes = np.bincount(y, minlength=len(classes)) + 0.5
        prior = replace(prior, known_shares=rng.dirichlet(3 * sizes))
    is_shown = _shown(y, log_p, labelling := _one_of(_LABELS, rng), rng)
    can_tell = is_shown.sum() >= 4 and labelling != "doubtful"
    if is_swapped := bool(can_tell and rng.random() < _SWAPPED.get(how, _USUALLY_SWAPPED)):
        pair, names = [y[0], (y[0] + 1) % len(classes)], np.arange(len(classes))
        names[pair] = pair[::-1]
        y, later_y = names[y], names[later_y]
    tensors = (e, log_p, np.where(is_shown, y, UNKNOWN), np.ones(len(y), np.float32))
    samples = as_samples(prior, *(torch.from_numpy(values)[None] for values in tensors))
    answers, later_answers = (
        F.one_hot(torch.from_numpy(own), len(classes)).T[None].float() for own in (y, later_y)
    )
    return Episodes(
        samples,
        answers,
        torch.tensor([how == "whole"]),
        torch.tensor([domain.origin == "familiar" and not is_swapped]),
        torch.tensor([is_swapped]),
        torch.from_numpy(later_e)[None],
        torch.from_numpy(later_log_p).T[None],
        later_answers,
    )


def _one_of(chances: Mapping[str, float], rng: np.random.Generator) -> str:
    weights = np.cumsum(list(chances.values()))
    return list(chances)[int(np.searchsorted(weights, rng.random() * weights[-1]))]


def _some_domain(run: HeldOut, rng: np.random.Generator) -> Domain:
    """Now and then, two domains are mixed."""
    origin = _one_of({d.origin: _ORIGINS[d.origin] for d in run.domains}, rng)
    domains = [domain for domain in run.domains if domain.origin == origin]
    first, second = (domains[k] for k in rng.integers(len(domains), size=2))
    if first is second or rng.random() > 0.08:
        return first
    arrays = (np.concatenate([getattr(d, n) for d in (first, second)]) for n in ("e", "log_p", "y"))
    return Domain(first.origin, *arrays)


def _prior_of(run: HeldOut, classes: np.ndarray) -> DomainPrior:
    prior, accuracy = run.prior, None
    for domain in run.domains:
        if domain.origin == "familiar" and (own := (domain.y == classes[:, None]).any(0)).any():
            accuracy = np.mean(classes[domain.log_p[own][:, classes].argmax(1)] == domain.y[own])
    shares = prior.shares[classes] / prior.shares[classes].sum()
    return replace(prior, mu=prior.mu[classes], shares=shares, validation_accuracy=accuracy)


def _jittered(
    prior: DomainPrior, e: np.ndarray, log_p: np.ndarray, rng: np.random.Generator
) -> tuple[DomainPrior, np.ndarray, np.ndarray]:
    """So that the guide cannot tell the data sets by their constants."""
    B, C, scale, sharpness = np.exp(rng.normal(0, (0.5, 0.5, 0.15, 0.15))).tolist()
    width, second = prior.mu.shape[1], prior.second_view
    if rng.random() < 0.25:  # as for signals and images
        width, second = width - second, 0
    accuracy = prior.validation_accuracy
    prior = replace(
        prior,
        mu=scale * prior.mu[:, :width],
        B=B * prior.B[:width],
        C=C * prior.C[:width],
        second_view=second,
        validation_accuracy=None if rng.random() < 0.05 else accuracy,
    )
    return prior, scale * e[:, :width], torch.from_numpy(sharpness * log_p).log_softmax(1).numpy()


def _shown(y: np.ndarray, log_p: np.ndarray, how: str, rng: np.random.Generator) -> np.ndarray:
    """Which labels the guide is given: drawn at random, or picked."""
    rows, count = np.arange(len(y)), min(rng.choice([3, 10, 30]), len(y) // 2)
    ranks = (np.cumsum(y[:, None] == np.arange(log_p.shape[1]), 0))[rows, y]
    # `check` asks for those in most doubt under both runs, and the adapted one may be right.
    both = np.exp(log_p) + rng.choice([0, 0.5, 1, 1]) * np.eye(log_p.shape[1])[y]
    return {
        "none": rows < 0,
        "each class": ranks <= rng.choice([1, 1, 2, 5, 5, 20]),
        "drawn": rows < count,
        "doubtful": (-entropy(both, axis=1)).argsort().argsort() < count,
        "all": rows >= 0,
    }[how]


def _joined(kind: type, parts: Sequence[object]) -> dict[str, Tensor]:
    """The parts' tensors, padded with zeros to one shape."""
    joined = {}
    for name in (field.name for field in fields(kind) if field.name != "samples"):
        tensors = [getattr(part, name)[0] for part in parts]
        shape = [max(sides) for sides in zip(*(tensor.shape for tensor in tensors), strict=True)]
        joined[name] = tensors[0].new_zeros(len(tensors), *shape)
        for row, tensor in zip(joined[name], tensors, strict=True):
            row[tuple(map(slice, tensor.shape))] = tensor
    return joined
