"""What a sweep tells the networks of each class and of the whole domain. None has a unit."""

import math

import torch
from torch import Tensor

from pyro_dg.nets.new_domain.centres import gaps
from pyro_dg.nets.new_domain.classifier import SCORES
from pyro_dg.nets.new_domain.samples import Samples, log_shares

OF_A_RUN, OF_A_FIT, OF_A_CLASS = 24, 6 * SCORES, 19


def mean(values: Tensor, weights: Tensor, prior: float = 1e-6) -> Tensor:
    """Over the last dimension, with `prior` imagined zeros."""
    return (values * weights).sum(-1) / (weights.sum(-1) + prior)


def shares_of(responsibilities: Tensor, samples: Samples) -> Tensor:
    """[d, ..., k]. Labels may have been picked, so only the other inputs count."""
    between = [1] * (responsibilities.ndim - 3)
    weights = samples.unlabelled.view(len(samples.e), *between, 1, -1)
    expected = samples.expected_shares.view(len(samples.e), *between, -1)
    return ((responsibilities * weights).sum(-1) + expected) / (weights.sum(-1) + 1)


def of_a_run(samples: Samples) -> Tensor:
    """[d, OF_A_RUN]: all that no sweep changes."""
    classes, views = samples.mu.shape[1], samples.views
    labelled, unlabelled = samples.labelled.sum(1), samples.unlabelled.sum(1)
    confidence = mean(samples.plain.amax(1), samples.weights)
    surplus = (samples.plain * samples.labels).sum(1) - samples.plain.square().sum(1)
    accuracy, has_accuracy = samples.facts[:, 0], samples.facts[:, 1]
    # How much better other class shares explain the classifier's answers.
    likelihoods = (samples.likeliest_shares[:, None] @ samples.log_ratios.exp())[:, 0]
    nats = mean(likelihoods.clamp(min=1e-9).log(), samples.unlabelled).clamp(min=0)
    columns = [
        2 * nats.sqrt(),
        (nats * unlabelled / classes).log1p() / 2,
        samples.likeliest_shares.amax(1),
        (unlabelled / classes).log1p() / 3,
        (labelled / classes).log1p(),
        labelled / (labelled + unlabelled + 1e-6),
        torch.full_like(labelled, 2 / classes),
        confidence,
        3 * (confidence - accuracy) * has_accuracy,
        3 * mean(surplus, samples.labelled, prior=3),
        (views[:, 0] * views[:, 1]).sum(1).clamp(max=1),
        (samples.trained_shares * log_shares(samples.trained_shares)).sum(1) + math.log(classes),
    ]
    gap = samples.nearest_gaps.mean(-1)
    variances = [((views @ v[..., None])[..., 0] / gap).log() / 3 for v in (samples.B, samples.C)]
    by_view = [gap.log() / 3, views.sum(-1).log() / 4, *variances]
    return torch.cat([torch.stack(columns, 1), samples.facts, *by_view], 1)


def of_hypotheses(p: Tensor, samples: Samples) -> Tensor:
    """[d, 4, scores]: each one's certainty and shares, and its agreement with others' answers."""
    weights, shares = samples.weights[:, None], shares_of(p, samples)
    expected = log_shares(samples.expected_shares)[:, None]
    agreement = (p * samples.plain[:, None]).sum(2)
    hits = (p * samples.labels[:, None]).sum(2) - (samples.plain * samples.labels).sum(1)[:, None]
    columns = [
        mean(p.square().sum(2), weights),
        mean(agreement, weights),
        (shares * (log_shares(shares) - expected)).sum(-1).clamp(min=0).add(0.01).sqrt(),
        3 * mean(hits, samples.labelled[:, None], prior=3),
    ]
    return torch.stack(columns, 1)


def of_a_fit(hypotheses: Tensor, spreads: Tensor, samples: Samples) -> Tensor:
    """[d, OF_A_FIT]. `spreads` [d, h, v] tell how well each hypothesis explains the inputs."""
    nats = (spreads.log() - spreads[:, -1:].log()) * samples.views.sum(-1)[:, None]
    return torch.cat(
        [hypotheses.flatten(1), spreads.log().flatten(1), nats.asinh().flatten(1) / 2], 1
    )


def of_classes(
    responsibilities: Tensor, means: Tensor, relative_distances: Tensor, samples: Samples
) -> Tensor:
    """[d, k, OF_A_CLASS], from the freest hypothesis's `means` and distances [d, v, k, n]."""
    shares, classes = shares_of(responsibilities, samples), means.shape[1]
    expected, members = (
        log_shares(samples.expected_shares),
        responsibilities * samples.weights[:, None],
    )
    labelled = samples.labels * samples.weights[:, None]
    columns = [
        (responsibilities * samples.unlabelled[:, None]).sum(-1).log1p() / 3,
        labelled.sum(-1).log1p(),
        shares,
        (log_shares(shares) - expected) / 2,
        (log_shares(shares_of(samples.plain, samples)) - expected) / 2,
        samples.likeliest_shares,
        (log_shares(samples.likeliest_shares) - expected) / 2,
        (expected + math.log(classes)) / 2,
        mean(samples.plain, members, prior=0.1),
        mean(responsibilities, members, prior=0.1),
        mean(samples.plain - 0.5, labelled, prior=1),
    ]
    moved = means - samples.mu
    apart = moved - (shares[..., None] * moved).sum(1, keepdim=True)
    kept = gaps(means, samples.views) / samples.usual_gaps + 1e9 * torch.eye(classes)
    by_view = [
        *((samples.views @ m.square().mT / samples.nearest_gaps).log1p() for m in (moved, apart)),
        (kept.amin(-1) + 0.02).log() / 2,
        mean((relative_distances + 0.05).log(), members[:, None], prior=1),
    ]
    return torch.cat([torch.stack(columns, 1), *by_view], 1).mT
