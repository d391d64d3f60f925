"""The model of a new domain, on data that is drawn from it."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyro
import pytest
import torch
from pyro.infer.autoguide import AutoNormal
from scipy.special import log_softmax

from pyro_dg import InputError
from pyro_dg.guides.amortized import AmortizedGuide
from pyro_dg.guides.networks import SHIPPED
from pyro_dg.models.new_domain import DomainPrior, NewDomainModel, NewDomainSettings
from pyro_dg.nets.new_domain.centres import Centres, lengths_of
from pyro_dg.newdomain.adaptation import own_guides
from pyro_dg.newdomain.adaptation.embedded import EmbeddedInputs
from pyro_dg.newdomain.adaptation.findings import findings
from pyro_dg.newdomain.adaptation.fitting import Adaptation, as_batch
from pyro_dg.newdomain.adaptation.prior import fit_prior
from pyro_dg.newdomain.adaptation.source_model import SourceModel, SourceSummary
from pyro_dg.newdomain.adaptation.subdomains import split_by_topic

EXACT = NewDomainSettings(
    temperature=1, example_weight=1, label_weight=1, most_per_class=1e6, concentration=5
)
SHARES = np.full(3, 1 / 3)
PRIOR = DomainPrior(np.eye(4), 4 * np.eye(3, 4), np.full(4, 0.5), np.full(4, 0.1), SHARES, EXACT)


def draw(rng, count):
    b, c = rng.normal(0, PRIOR.B**0.5), rng.normal(0, PRIOR.C**0.5, size=(3, 4))
    pi = rng.dirichlet(PRIOR.alpha)
    y = rng.choice(3, count, p=pi)
    e = (PRIOR.mu + b + c)[y] + rng.normal(size=(count, 4))
    return EmbeddedInputs.of(e, log_softmax(e @ PRIOR.mu.T / 1.5, axis=1)), b + c, pi, y


def infer(embedded, prior=PRIOR):
    return AmortizedGuide(NewDomainModel(prior)).infer(as_batch(prior, embedded))


def test_the_shipped_weights_are_small():
    assert SHIPPED.stat().st_size < 500_000


def test_the_posterior_recovers_the_effects_and_its_intervals_cover_them():
    rng, errors, covered, shares_covered = np.random.default_rng(0), [], [], []
    summary = SourceSummary(taken_from="domains", count=3, have_alike_shares=False)
    for _ in range(40):
        embedded, effects, pi, _ = draw(rng, 200)
        found = infer(embedded)
        errors.append(found.posterior.effect[0, 0].numpy() - effects)
        covered.append(np.abs(errors[-1]) < 1.645 * found.posterior.variance[0, 0].numpy() ** 0.5)
        adaptation = Adaptation.fitted(SourceModel(None, PRIOR, summary), embedded)
        shares = findings(adaptation, "abc")["parts"][0]["shares"]
        low, high = np.transpose([own["interval"] for own in shares.values()])
        shares_covered.append((low < pi) & (pi < high))
    assert np.std(errors) < 0.16  # of effects whose deviation is 0.77
    assert 0.8 < np.mean(covered) < 0.95 and 0.8 < np.mean(shares_covered) < 0.98


def test_the_guide_sees_no_coordinate_and_no_order():
    embedded, *_ = draw(np.random.default_rng(1), 60)
    turn, order = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4)))[0], [2, 0, 1]
    other = EmbeddedInputs.of(embedded.e[::-1] @ turn, embedded.log_p[::-1, order].copy())
    p = infer(other, replace(PRIOR, mu=PRIOR.mu[order] @ turn)).p[0].flip(0)
    torch.testing.assert_close(p, infer(embedded).p[0][:, order], atol=1e-4, rtol=0)


def test_a_class_without_training_examples_gets_no_input():
    embedded, *_ = draw(np.random.default_rng(2), 60)
    prior = replace(PRIOR, mu=np.insert(PRIOR.mu, 1, 0, 0), shares=np.insert(SHARES, 1, 0))
    p = infer(replace(embedded, log_p=np.insert(embedded.log_p, 1, -18, 1)), prior).p[0]
    torch.testing.assert_close(p[:, [0, 2, 3]], infer(embedded).p[0])


def test_inputs_beyond_the_sample_are_classified_as_well_and_no_label_is_lost():
    embedded, _, _, y = draw(np.random.default_rng(3), 9000)
    found = infer(replace(embedded, y=np.where(np.arange(9000) >= 8990, y, -1)))
    assert found.rows.shape == (1, 4096) and found.samples.labels.sum() == 10
    is_right = found.p[0].argmax(1).numpy() == y
    assert is_right[5000:].mean() == pytest.approx(is_right[:4000].mean(), abs=0.01)
    assert is_right[5000:].mean() > np.mean(embedded.log_p.argmax(1) == y)


def test_an_input_is_left_out_of_its_own_centre():
    e, mu, views = (
        torch.randn(1, 5, 3, generator=torch.manual_seed(0)),
        torch.zeros(1, 1, 3),
        torch.ones(1, 1, 3),
    )
    B, C = torch.full((1, 1, 1, 3), 0.5), torch.full((1, 1, 1, 3), 2.0)
    counts, lengths = torch.ones(1, 1, 1, 5), lengths_of(e, views)
    corrected = Centres.fitted(e, counts, mu, views, B, C).distances(e, lengths, counts)
    without = Centres.fitted(e[:, 1:], counts[..., 1:], mu, views, B, C).distances(e, lengths)
    torch.testing.assert_close(corrected[..., 0], without[..., 0])


@pytest.mark.parametrize("guide", [AutoNormal, partial(pyro.infer.NUTS, max_tree_depth=1)])
def test_another_guide_starts_from_the_default_and_stays_in_its_mode(guide, monkeypatch):
    for name in ("STEPS", "DRAWS", "MCMC_WARMUP", "MCMC_DRAWS"):
        monkeypatch.setattr(own_guides, name, 6)
    embedded, *_ = draw(np.random.default_rng(3), 200)
    model, batch = NewDomainModel(PRIOR), as_batch(PRIOR, embedded)
    model.start = infer(embedded).posterior
    own = own_guides.fitted_posterior(guide, model, batch)
    assert model.start.effect.abs().max() > 1.2 > 2 * (own.effect - model.start.effect).abs().max()
    with pytest.raises(InputError, match="lacks the sites b, c, pi"):
        own_guides.fitted_posterior(lambda model: lambda batch: None, model, batch)


def test_a_thousand_sources_give_the_prior_that_they_were_drawn_from():
    rng = np.random.default_rng(4)
    y, d = np.arange(60_000) % 3, np.arange(60_000) // 60
    e = PRIOR.mu[y] + rng.normal(0, 0.5**0.5, (1000, 4))[d] + rng.normal(size=(60_000, 4))
    learnt = fit_prior(e, y, d, SHARES)
    np.testing.assert_allclose(learnt.B, 0.5, rtol=0.15)
    assert learnt.C.max() < 0.07


def test_topics_split_sub_domains_but_neither_classes_nor_one_cloud():
    rng = np.random.default_rng(5)
    hidden, y = np.arange(600) % 3, np.arange(600) // 3 % 3
    cloud = rng.normal(0, 0.03, (600, 3))
    parts = split_by_topic(np.eye(3)[hidden] + cloud, y)
    assert len(set(zip(parts, hidden, strict=True))) == len(set(parts)) == 3
    assert not split_by_topic(np.eye(3)[y] + cloud, y).any()
    assert not split_by_topic(cloud, y).any()
