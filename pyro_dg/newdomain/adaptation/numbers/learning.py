"""What the end of training saves, so that a run of numbers adapts without its data."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from pyro_dg.guides.effects import EffectsGuide
from pyro_dg.models.effects import EffectsModel, EffectsPrior
from pyro_dg.nets.regression import StudentT
from pyro_dg.newdomain.adaptation.numbers.held_out import HeldOutDomain
from pyro_dg.newdomain.adaptation.numbers.prior import default_prior, learn_prior
from pyro_dg.newdomain.adaptation.numbers.source_model import (
    LABEL_COUNTS,
    NumberSourceModel,
    Trials,
)
from pyro_dg.outcomes.labelled import HALF_WEIGHT_AT
from pyro_dg.outcomes.numbers.calibration import covering_factor
from pyro_dg.prediction.embedding import Embedder

_TRIALS = 64


def learn_source_model(
    embedder: Embedder, logits: np.ndarray, domains: Sequence[HeldOutDomain]
) -> NumberSourceModel:
    """`logits` are those of some training examples. They and the `domains` are calibrated."""
    usual = StudentT(torch.from_numpy(logits))
    df = float(usual.df.median())
    if len({own.name for own in domains}) < 2:
        prior = default_prior(float(usual.scale.square().mean()), df)
        return NumberSourceModel(embedder, prior, Trials())
    prior = learn_prior(domains, df)
    return NumberSourceModel(embedder, prior, _tried(prior, domains))


def _tried(prior: EffectsPrior, domains: Sequence[HeldOutDomain]) -> Trials:
    trials, rng = Trials(domains=len({own.name for own in domains})), np.random.default_rng(0)
    for place, labels in enumerate(LABEL_COUNTS):
        if not (usable := [own for own in domains if len(own.y) > labels]):
            trials.widening[place] = trials.widening[place - 1]
            continue
        count = max(
            len(usable), min(_TRIALS, sum(len(own.y) for own in usable) // 8) * (labels > 0)
        )
        drawn = [_trial(prior, usable[k % len(usable)], labels, rng) for k in range(count)]
        plain, errors, scales, weights = np.concatenate(drawn, 1)
        trials.widening[place] = covering_factor(errors / scales, prior.df, weights)
        trials.error[place] = float(np.sqrt(weights @ errors**2 / (weights @ plain**2 + 1e-12)))
    trials.error[0] = trials.error[0] if prior.needs_no_labels else 1.0
    return trials


def _trial(
    prior: EffectsPrior, domain: HeldOutDomain, labels: int, rng: np.random.Generator
) -> np.ndarray:
    """For the inputs without a label: the plain and the adapted error, its scale, and a weight."""
    model, batch = EffectsModel(prior, domain.view_sizes), domain.batch
    is_hidden = torch.from_numpy(rng.permutation(len(batch.y)) >= labels)
    posterior = EffectsGuide(model).infer(replace(batch, y=batch.y.where(~is_hidden, torch.nan)))
    squared = posterior.noise_square * model.sigma(batch) ** 2
    squared += posterior.variance_along(batch.design)
    plain = torch.tensor(domain.plain_errors).double()
    weights = torch.full_like(plain, 1 / (len(plain) + HALF_WEIGHT_AT))
    columns = [
        plain,
        batch.y - batch.value - batch.design @ posterior.mean,
        squared.sqrt(),
        weights,
    ]
    return torch.stack(columns)[:, is_hidden].numpy()
