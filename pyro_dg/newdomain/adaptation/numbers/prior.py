"""Learning the prior of a new domain's effects from held-out domains, by marginal likelihood."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.special import softmax

from pyro_dg.models.effects import EffectsPrior
from pyro_dg.newdomain.adaptation.numbers.held_out import HeldOutDomain
from pyro_dg.outcomes.labelled import HALF_WEIGHT_AT

_USUAL_SHARES = np.array([0.5, 0.2, 0.3, 0.3])
"""The effects' scales before any evidence, as shares of the plain run's typical error."""
_SAMPLES, _SAMPLE_SIZE = 48, 32
_FURTHEST = 5.0
"""From a domain's level, in the plain run's scales. A Normal would follow any error beyond."""
_SURE, _NOTABLE = 0.95, 0.1


def default_prior(squared_scale: float, df: float) -> EffectsPrior:
    """Where no domain was held out: a new one may be off by as much as the noise."""
    scales = 2 * _USUAL_SHARES * np.sqrt(squared_scale)
    return EffectsPrior(scales=scales.tolist(), noise=[0.0, 1.0], df=df)


def learn_prior(domains: Sequence[HeldOutDomain], df: float) -> EffectsPrior:
    levels = [float(own.batch.value.mean()) for own in domains]
    centring, deviation, probability = _centring(domains, levels)
    errors = [own.errors + centring * level for own, level in zip(domains, levels, strict=True)]
    variances = _variance_components(domains, errors)
    centred, plain = map(_mean_square, (errors, [own.plain_errors for own in domains]))
    return EffectsPrior(
        scales=np.sqrt(variances[:4]).tolist(),
        noise=(variances[4:] * (df - 2) / df).tolist(),
        df=df,
        noise_deviation=_noise_deviation(domains),
        centring=centring,
        centring_deviation=deviation,
        needs_no_labels=probability >= _SURE and centred < (1 - _NOTABLE) * plain,
        between=float(np.mean(np.square(levels))) + 1e-9,
        within=float(np.mean([float(own.batch.value.var(correction=0)) for own in domains])),
    )


def _centring(domains: Sequence[HeldOutDomain], levels: list[float]) -> tuple[float, float, float]:
    """The share of a domain's mean value that is an error: its mean, deviation and P(above 0).

    At first it has even odds of being 0, and is otherwise uniform up to 1. The errors count for
    one domain less than there are, since each is measured from the other domains.
    """
    errors = np.array([own.errors.mean() for own in domains])
    by_chance = np.mean([own.errors.var() / len(own.y) for own in domains]) + 1e-12
    shares = np.linspace(0, 1, 101)
    squares = np.square(errors + np.outer(shares, levels)).mean(1) + by_chance
    log_prior = np.where(shares == 0, np.log(len(shares) - 1), 0)
    posterior = softmax(log_prior - (len(domains) - 1) / 2 * np.log(squares))
    mean = float(posterior @ shares)
    return mean, float(np.sqrt(posterior @ (shares - mean) ** 2)), float(1 - posterior[0])


def _mean_square(errors: list[np.ndarray]) -> float:
    return float(sum(own @ own / (len(own) + HALF_WEIGHT_AT) for own in errors))


def _variance_components(domains: Sequence[HeldOutDomain], errors: list[np.ndarray]) -> np.ndarray:
    """Of the four effects and the noise's two parts, at the mode of a wide log-normal prior.

    Small samples stand for the domains, since a few labels are what the prior must serve.
    """
    from scipy.optimize import minimize  # slow to import

    rng, count = np.random.default_rng(0), max(_SAMPLES, len(domains))
    places = (number % len(domains) for number in range(count))
    samples = [_sample(domains[k], errors[k], rng) for k in places]
    kernels, targets, padding = (torch.tensor(np.stack(own)) for own in zip(*samples, strict=True))
    within = np.mean([own.var() for own in errors]) + 1e-4 * np.mean(np.concatenate(errors) ** 2)
    between = np.mean([own.mean() ** 2 for own in errors]) + within / 10
    squared_scale = np.mean([np.exp(2 * own.logits[:, 1]).mean() for own in domains])
    usual = np.r_[between, within * _USUAL_SHARES[1:] ** 2, within / 2, within / 2 / squared_scale]
    start = torch.tensor(np.log(usual + 1e-12))

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        logs = torch.tensor(values, requires_grad=True)
        covariance = torch.einsum("k,skij->sij", logs.exp(), kernels) + padding.diag_embed()
        normal = torch.distributions.MultivariateNormal(0 * targets, covariance, None, None, False)
        nats = -normal.log_prob(targets).mean() + (logs - start).square().sum() / 8 / len(domains)
        return nats.item(), torch.autograd.grad(nats, logs)[0].numpy()

    with torch.enable_grad():
        found = minimize(
            loss, start.numpy(), jac=True, bounds=np.c_[start - 9, start + 4], tol=1e-5
        )
    return np.exp(found.x)


def _sample(
    domain: HeldOutDomain, errors: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each component's covariance, the errors, and 1 where those are mere padding."""
    rows, batch = rng.permutation(len(errors))[:_SAMPLE_SIZE], domain.batch
    scale, missing = batch.scale.numpy()[rows], _SAMPLE_SIZE - len(rows)
    level = np.median(errors)
    parts = np.split(batch.design.numpy()[rows], [1, 2, 2 + domain.view_sizes[0]], 1)
    kernels = np.array([*(part @ part.T for part in parts), np.eye(len(rows)), np.diag(scale**2)])
    return (
        np.pad(kernels, ((0, 0), (0, missing), (0, missing))),
        np.pad(
            errors[rows].clip(level - _FURTHEST * scale, level + _FURTHEST * scale), (0, missing)
        ),
        (np.arange(_SAMPLE_SIZE) >= len(rows)).astype(float),
    )


def _noise_deviation(domains: Sequence[HeldOutDomain]) -> float:
    """Among the domains with enough examples, and two more that have the default."""
    spreads = [np.std(own.errors / np.exp(own.logits[:, 1])) for own in domains if len(own.y) >= 10]
    logs = np.log(np.array(spreads) + 1e-6)
    default = EffectsPrior.model_fields["noise_deviation"].default
    squares = len(logs) * logs.var() if len(logs) else 0.0
    return float(np.sqrt((squares + 2 * default**2) / (max(len(logs), 1) + 1)))
