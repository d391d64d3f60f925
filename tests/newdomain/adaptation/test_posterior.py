"""The model of a new domain, on data that is drawn from it."""

from dataclasses import replace
from itertools import islice, product

import numpy as np
import pyro
import pytest
import torch
from pyro import poutine
from pyro.infer.autoguide import AutoNormal

from pyro_dg import InputError
from pyro_dg.models.new_domain import DomainPrior, NewDomainModel, NewDomainSettings
from pyro_dg.newdomain.adaptation import svi
from pyro_dg.newdomain.adaptation.embedded import EmbeddedInputs
from pyro_dg.newdomain.adaptation.findings import share_intervals
from pyro_dg.newdomain.adaptation.fitting import Adaptation
from pyro_dg.newdomain.adaptation.posterior import Observed, infer
from pyro_dg.newdomain.adaptation.prior import fit_prior
from pyro_dg.newdomain.adaptation.source_model import SourceModel, SourceSummary
from pyro_dg.newdomain.adaptation.subdomains import split_by_topic

EXACT = NewDomainSettings(
    temperature=1, example_weight=1, label_weight=1, most_per_class=1e6, concentration=5
)
SHARES = np.full(3, 1 / 3)
PRIOR = DomainPrior(np.eye(4), 4 * np.eye(3, 4), np.full(4, 0.5), np.full(4, 0.1), SHARES, EXACT)


def draw(rng, count, labelled=0):
    b, c = rng.normal(0, PRIOR.B**0.5), rng.normal(0, PRIOR.C**0.5, size=(3, 4))
    pi = rng.dirichlet(PRIOR.alpha)
    y = rng.choice(3, count, p=pi)
    e = (PRIOR.mu + b + c)[y] + rng.normal(size=(count, 4))
    known = np.where(np.arange(count) < labelled, y, -1)
    embedded = EmbeddedInputs.of(e, np.log(np.tile(SHARES, (count, 1))), y=known)
    return Observed.of(PRIOR, embedded, SHARES), b + c, pi, y


def tempered_and_weighted(rng, count, labelled):
    """With a classifier that knows something, and no setting at which its term does nothing."""
    observed, _, _, y = draw(rng, count, labelled)
    return replace(
        observed,
        prior=PRIOR.with_settings(temperature=1.5, classifier_weight=0.7),
        log_ratios=np.eye(3)[:, y] + rng.normal(0, 0.3, (3, count)),
        weights=rng.uniform(1, 3, count),
    )


def pyro_elbo(observed, posterior):
    model = NewDomainModel(observed.prior)
    with pyro.get_param_store().scope(), torch.random.fork_rng():
        torch.manual_seed(0)
        guide = svi.as_guide(model, posterior)
        return -pyro.infer.Trace_ELBO(20, 2).loss(model, guide, svi.as_batch(observed))


def test_the_posterior_recovers_the_effects_and_its_intervals_cover_them():
    rng, errors, covered, shares_covered = np.random.default_rng(0), [], [], []
    for _ in range(60):
        observed, effects, pi, _ = draw(rng, 200)
        posterior = infer(observed, False)
        errors.append(posterior.b + posterior.c - effects)
        covered.append(np.abs(errors[-1]) < 1.645 * posterior.variance**0.5)
        p = torch.tensor(observed.log_weights(posterior).T).softmax(1).numpy()
        low, high = share_intervals(posterior.shares, p, observed.y, observed.weights)
        shares_covered.append((low < pi) & (pi < high))
    assert np.std(errors) < 0.15  # of effects whose deviation is 0.77
    assert 0.85 < np.mean(covered) < 0.95 and 0.83 < np.mean(shares_covered) < 0.97


def test_summing_out_equals_brute_force():
    observed, *_ = draw(np.random.default_rng(1), 4, labelled=1)
    trace = poutine.trace(NewDomainModel(PRIOR)).get_trace(svi.as_batch(observed))
    b, c, pi = (trace.nodes[name]["value"][0, 0].numpy() for name in ("b", "c", "pi"))
    joints = [
        np.log(pi[y]).sum() - np.square(observed.e - (PRIOR.mu + b + c)[y]).sum() / 2
        for y in map(list, product([observed.y[0]], *[range(3)] * 3))
    ]
    summed_out = trace.log_prob_sum(lambda name, _: name in ("y", "e"))
    assert summed_out.item() == pytest.approx(np.logaddexp.reduce(joints))


def test_the_closed_form_updates_raise_the_elbo_of_the_pyro_model():
    observed = tempered_and_weighted(np.random.default_rng(2), 100, labelled=3)
    vague = 0.2 + 0.4 * np.eye(3)[:, observed.e[:, :3].argmax(1)]
    posteriors = list(islice(observed.coordinate_ascent(vague), 6))
    bounds = [observed.elbo(posterior) for posterior in posteriors]
    assert np.diff(bounds).min() > -1e-9
    first, second, last = (pyro_elbo(observed, posteriors[n]) for n in (0, 1, -1))
    assert first + 10 < second <= last + 0.1 and last == pytest.approx(bounds[-1], abs=1.5)


def test_a_guide_of_ones_own_finds_the_same(monkeypatch):
    monkeypatch.setattr(svi, "STEPS", 120)
    monkeypatch.setattr(svi, "DRAWS", 40)
    observed, *_ = draw(np.random.default_rng(3), 200)
    fast, own = infer(observed, False), svi.by_svi(AutoNormal, observed)
    np.testing.assert_allclose(own.b + own.c, fast.b + fast.c, atol=0.25)
    with pytest.raises(InputError, match="lacks the sites b, c, pi"):
        svi.by_svi(lambda model: lambda batch: None, observed)


def test_absent_classes_do_not_divide_up_a_class_that_is_not_normal():
    rng = np.random.default_rng(6)
    prior = replace(PRIOR, class_variance=np.ones(4), settings=NewDomainSettings())
    leanings = 0.6 * (PRIOR.mu - PRIOR.mu[0])[rng.choice(3, 300, p=[0.7, 0.15, 0.15])]
    e = PRIOR.mu[0] + leanings + rng.normal(0, 0.3, (300, 4))
    observed = Observed.of(prior, EmbeddedInputs.of(e, np.log([[0.6, 0.2, 0.2]] * 300)), SHARES)
    assert infer(observed, with_usual_shares=True).shares[0] > 0.98


def test_remoteness_is_about_one_for_domains_from_the_prior_however_few_the_inputs():
    rng = np.random.default_rng(7)
    for count in (2, 200):
        observed = [draw(rng, count, labelled=count)[0] for _ in range(200)]
        squares = [infer(domain, False).relative_distance(PRIOR) ** 2 for domain in observed]
        assert np.mean(squares) == pytest.approx(1, abs=0.15)


def test_a_thousand_sources_give_the_prior_that_they_were_drawn_from():
    rng = np.random.default_rng(4)
    y, d = np.arange(60_000) % 3, np.arange(60_000) // 60
    e = PRIOR.mu[y] + rng.normal(0, 0.5**0.5, (1000, 4))[d] + rng.normal(size=(60_000, 4))
    learnt = fit_prior(e, y, d, SHARES, EXACT)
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


def test_a_part_near_the_sources_vouches_for_the_classes_of_a_far_one():
    rng = np.random.default_rng(8)
    is_far, y = np.arange(600) % 2, np.arange(600) // 2 % 3
    moved = PRIOR.mu[0] + 0.35 * (PRIOR.mu - PRIOR.mu[0])
    moved[2] = moved[1]  # no guess at this part has the usual shares
    e = np.where(is_far[:, None], moved[y], PRIOR.mu[y]) + rng.normal(0, 0.2, (600, 4))
    guesses = rng.dirichlet([12, 6, 6], 600)
    log_p = np.log(np.where(is_far[:, None], guesses, 0.05 + 0.85 * np.eye(3)[y]))
    embedded = EmbeddedInputs.of(e, log_p, topics=np.eye(2)[is_far] + rng.normal(0, 0.01, (600, 2)))
    prior = replace(PRIOR, class_variance=np.ones(4), settings=NewDomainSettings())
    summary = SourceSummary.model_construct(have_alike_shares=True, rehearsal=None)
    parts = Adaptation.fitted(SourceModel(None, prior, summary), embedded).parts
    assert len(parts) == 2 and max(part.posterior.shares.max() for part in parts) < 0.7
