"""With linear layers, the evidence of each model is known, so its ELBO can be held against it."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from torch import nn

import pyro_dg
from pyro_dg.inference.elbo import SiteELBO
from pyro_dg.inference.modes import evaluating
from pyro_dg.nets.heads import joined
from tests import toys

NOISE = 0.5


class SumLikelihood(nn.Module):
    """x ~ N(the sum of the codes, NOISE), so that x is Normal given the top of the model."""

    def forward(self, *codes):
        return dist.Normal(joined(*codes).sum(-1, keepdim=True), NOISE).to_event(1)


class CodeAndLabel(nn.Module):
    def forward(self, inputs, d):
        return inputs[..., :2]


def normal_sum(x, *parts):
    variance = NOISE**2 + sum(part.variance.sum(-1) for part in parts)
    return dist.Normal(sum(part.mean.sum(-1) for part in parts), variance.sqrt()).log_prob(x)


def hduva_given_topic(model, batch):
    # Two topics under a flat prior: s = (t, 1 - t) with t uniform, which a grid integrates.
    t = (torch.arange(500).view(-1, 1, 1, 1) + 0.5) / 500
    parts = [model.domain_prior(torch.cat([t, 1 - t], -1)), model.class_prior(batch.y, True)]
    parts += [model.residual_prior()] * model.settings.use_z_x
    return normal_sum(batch.x[..., 0], *parts)


def hduva_evidence(model, batch):
    return hduva_given_topic(model, batch).logsumexp(0) - np.log(500)


def diva_evidence(model, batch):
    priors = model.domain_prior(batch.d, True), model.class_prior(batch.y, True)
    return normal_sum(batch.x[..., 0], *priors, model.residual_prior())


def vbcls_evidence(model, batch):
    return normal_sum(batch.x[..., 0] - (batch.y == 0).float(), model.code_prior())


def trained_on_the_bound(method, by_domain=False, **settings):
    x, y, domains = toys.toy_arrays("vectors", count=60)
    data = pyro_dg.from_arrays(x[:, :1], y, domains)
    experiment = toys.prepare(
        method, data=data, latent_dim=1, dropout=0, test_domains=(), **settings
    )
    model, guide = experiment.model, experiment.guide
    model.likelihood = SumLikelihood()
    model.branches = CodeAndLabel()
    feed, row = experiment.feed(experiment.splits.train), np.arange(32)[None]
    batch = feed.batch(row, by_domain=by_domain)
    optimizer = torch.optim.Adam([*model.parameters(), *guide.parameters()], 0.03)
    torch.manual_seed(0)
    with pyro.get_param_store().scope(), pyro.validation_enabled(False):
        for _ in range(120):
            optimizer.zero_grad()
            (-bound(SiteELBO(), experiment, batch).mean()).backward()
            optimizer.step()
    return experiment, feed.batch(row.repeat(400, 0), by_domain=by_domain)


def bound(elbo, experiment, batch):
    terms = elbo.evaluate(experiment.model, experiment.guide, batch)
    return -sum(
        term.per_example(batch)
        for site, term in terms.items()
        if site not in experiment.model.auxiliary
    )


@pytest.mark.parametrize(
    ("method", "evidence", "settings"),
    [
        ("hduva", hduva_evidence, {"topics": 2}),
        ("hduva-no-zx", hduva_evidence, {"topics": 2}),
        ("lhduva", hduva_evidence, {"topics": 2}),
        ("diva", diva_evidence, {}),
        ("vbcls", vbcls_evidence, {}),
    ],
)
def test_no_trained_elbo_exceeds_the_evidence(method, evidence, settings):
    experiment, repeated = trained_on_the_bound(method, **settings)
    with evaluating(experiment.predictor):
        experiment.guide.train()  # the ladder then draws its first z_d, as in training
        elbos = bound(SiteELBO(), experiment, repeated).mean(1)
        first_row = experiment.feed(experiment.splits.train).batch(np.arange(32)[None])
        gap = evidence(experiment.model, first_row).mean() - elbos.mean()
    # The upper limit shows that training got close enough for a broken bound to cross over.
    assert -3 * elbos.std() / len(elbos) ** 0.5 < gap < 0.6


def test_the_ladders_analytic_and_sampled_elbos_agree_in_the_mean():
    experiment = toys.prepare("lhduva", "vectors", dropout=0)
    batch = experiment.feed(experiment.splits.train).batch(np.arange(8)[None].repeat(4000, 0))
    sites = ("z_y", "s", "z_d", "z_x")
    torch.manual_seed(0)
    with torch.no_grad(), pyro.get_param_store().scope():
        traces = SiteELBO().traces(experiment.model, experiment.guide, batch)
        analytic, sampled = SiteELBO().site_terms(*traces), SiteELBO(sites).site_terms(*traces)
    for site in sites:
        assert (analytic[site].is_analytic, sampled[site].is_analytic) == (True, False)
        difference = analytic[site].nats - sampled[site].nats
        standard_error = difference.std() / difference.numel() ** 0.5
        assert 0 < standard_error < analytic[site].value / batch.size / 10
        assert difference.mean().abs() < 4 * standard_error


def test_no_trained_elbo_with_a_shared_topic_exceeds_the_evidence_of_a_row():
    experiment, repeated = trained_on_the_bound("whduva", by_domain=True, topics=2, mmd=False)
    with evaluating(experiment.predictor):
        elbos = bound(SiteELBO(), experiment, repeated).mean(1)
        first_row = experiment.feed(experiment.splits.train).batch(np.arange(32)[None])
        by_topic = hduva_given_topic(experiment.model, first_row)[:, 0]
        evidence = (by_topic.sum(-1).logsumexp(0) - np.log(500)) / by_topic.shape[-1]
    assert -3 * elbos.std() / len(elbos) ** 0.5 < evidence - elbos.mean() < 0.6
