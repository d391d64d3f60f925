"""The model of a new domain's effects on a number, its guide, and its prior."""

from dataclasses import replace

import numpy as np
import pyro
import pytest
import torch

from pyro_dg import EffectsGuide, EffectsModel
from pyro_dg.models.effects import EffectsBatch, EffectsPrior
from pyro_dg.newdomain.adaptation.numbers.held_out import HeldOutDomain
from pyro_dg.newdomain.adaptation.numbers.prior import learn_prior

PRIOR = EffectsPrior(scales=[0.8, 0.3, 0.4], noise=[0.1, 0.15], df=6)


def batch_of(count, labels):
    torch.manual_seed(0)
    value, e = torch.randn(count).double(), torch.randn(count, 2).double()
    y = 1 + 0.7 * value + 0.3 * e[:, 0] + 0.4 * torch.randn(count)
    y[labels:] = torch.nan
    return EffectsBatch(value, torch.ones_like(y), e, y, torch.ones_like(y))


@pytest.mark.parametrize("labels", [0, 2, 8])
def test_the_guide_agrees_with_importance_sampling_of_the_model(labels):
    model, batch = EffectsModel(PRIOR, [2]), batch_of(10, labels)
    posterior = EffectsGuide(model).infer(batch)
    with pyro.poutine.trace() as tracer, pyro.plate("draws", 150_000, dim=-2):
        model(batch)
    sites = tracer.trace.nodes
    weights = sites["y"]["fn"].log_prob(sites["y"]["value"]).sum(-1).softmax(0)
    u, noise = sites["u"]["value"][:, 0], sites["noise"]["value"][:, 0]
    mean = weights @ u
    deviation = (weights @ (u - mean) ** 2).sqrt()
    assert ((posterior.mean - mean) / deviation).abs().max() < 0.15
    np.testing.assert_allclose(posterior.covariance.diag().sqrt(), deviation, rtol=0.15)
    assert float(posterior.noise_square) == pytest.approx(float(weights @ noise**2), rel=0.1)

    np.testing.assert_allclose(posterior.draws(20_000)[0].std(0), deviation, rtol=0.15)
    given = posterior.given(posterior.spread.sample([4000]), posterior.noise.sample([4000]))
    np.testing.assert_allclose(given.sample().std(0), deviation, rtol=0.15)


def test_one_wild_label_moves_little():
    guide, batch = EffectsGuide(EffectsModel(PRIOR, [2])), batch_of(20, 20)
    wild = replace(batch, y=batch.y + 30 * (torch.arange(20) == 0))
    assert (guide.infer(wild).mean - guide.infer(batch).mean).abs().max() < 0.3


def held_out(level_is_error):
    """Domains with an intercept of deviation 0.5 and noise of 0.2, but no slopes."""
    rng = np.random.default_rng(0)
    uncorrelated = np.linalg.qr(rng.normal(size=(24, 2)))[0] * 24**0.5
    for number, (level, intercept) in enumerate(uncorrelated):
        value = level + rng.normal(size=40)
        y = value - level_is_error * level + 0.5 * intercept + rng.normal(0, 0.2, 40)
        logits = np.c_[value, np.zeros((40, 4)), value]
        yield HeldOutDomain(str(number), rng.normal(size=(40, 4)) / 2, [4], logits, y)


@pytest.mark.parametrize("level_is_error", [0, 1])
def test_the_prior_is_learnt_and_centres_only_where_held_out_domains_gain(level_is_error):
    prior = learn_prior(list(held_out(level_is_error)), df=1000)
    assert prior.centring == pytest.approx(level_is_error, abs=0.15)
    assert prior.needs_no_labels == level_is_error
    assert prior.scales[0] == pytest.approx(0.5, rel=0.25)
    assert max(prior.scales[1:3]) < 0.08
    assert sum(prior.noise) ** 0.5 == pytest.approx(0.2, rel=0.1)


def test_a_few_inputs_say_less_of_a_domains_level_than_many():
    model = EffectsModel(PRIOR.model_copy(update={"centring": 1.0}), [2])
    batches = (replace(b, value=b.value * 0 + 2) for b in (batch_of(1, 0), batch_of(999, 0)))
    assert [float(model.effects(b)[0][0]) for b in batches] == pytest.approx([-1, -1.998])


def test_two_domains_whose_offsets_happen_to_follow_their_levels_do_not_prove_centring():
    def mirrored(sign):
        value = sign + np.linspace(-1, 1, 200)
        y, logits = (
            value - 0.8 * sign + np.resize([0.3, -0.3], 200),
            np.c_[value, np.zeros((200, 4)), value],
        )
        return HeldOutDomain(str(sign), np.zeros((200, 1)), [1], logits, y)

    prior = learn_prior([mirrored(1), mirrored(-1)], df=10)
    assert not prior.needs_no_labels
    far = replace(batch := batch_of(50, 0), value=batch.value + 5)
    assert EffectsModel(prior, [2]).effects(far)[1][0] > 1
