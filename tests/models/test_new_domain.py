"""The densities of a new domain's model and guide, against plain torch with loops."""

import math
from dataclasses import replace

import numpy as np
import pyro
import pytest
import torch
from pyro import poutine

from pyro_dg.guides.amortized import AmortizedGuide
from pyro_dg.guides.new_domain import NewDomainGuide
from pyro_dg.models.new_domain import DomainBatch, DomainPrior, NewDomainModel, NewDomainSettings
from tests.models.by_hand import normal_log_density

T, LAMBDA = 2.5, 0.7
MU = torch.tensor([[1.0, 0], [0, 2], [-1, -1]]).double()
B, C = torch.tensor([0.5, 2.0]).double(), torch.tensor([0.3, 0.6]).double()
ALPHA = torch.tensor([3.0, 1.8, 1.2]).double()
SETTINGS = NewDomainSettings(temperature=T, classifier_weight=LAMBDA, concentration=2)
PRIOR = DomainPrior(
    np.eye(2), MU.numpy(), B.numpy(), C.numpy(), np.array([0.5, 0.3, 0.2]), SETTINGS
)


@pytest.fixture
def batch():
    torch.manual_seed(0)
    y = torch.tensor([[-1, 2, -1, 0], [1, -1, -1, -1]])
    e, log_ratios = torch.randn(2, 4, 2).double(), torch.randn(2, 4, 3).double()
    with pyro.get_param_store().scope():
        yield DomainBatch(e, log_ratios, y, 0.5 + 3 * torch.rand(2, 4).double(), torch.ones(2, 4))


def drawn(program, batch):
    """The log-density of one draw, and each domain's b, c and pi."""
    trace = poutine.trace(program).get_trace(batch)
    values = (trace.nodes[name]["value"][:, 0].detach() for name in ("b", "c", "pi"))
    return trace.log_prob_sum().item(), list(zip(*values, strict=True))


def dirichlet_log_density(pi, alpha):
    return ((alpha - 1) * pi.log()).sum() + alpha.sum().lgamma() - alpha.lgamma().sum()


def prior_log_density(b, c, pi):
    effects = normal_log_density(b, 0, B.sqrt()) + normal_log_density(c, 0, C.sqrt()).sum()
    return effects + dirichlet_log_density(pi, ALPHA)


def test_the_models_density(batch):
    found, domains = drawn(NewDomainModel(PRIOR, domains=2), batch)
    expected = 0
    for d, (b, c, pi) in enumerate(domains):
        expected += prior_log_density(b, c, pi)
        for n, y in enumerate(batch.y[d].tolist()):
            density = 0
            for k in range(3) if y == -1 else [y]:
                normal = (-(batch.e[d, n] - MU[k] - b - c[k]).square().sum() / 2).exp()
                density += pi[k] * normal ** (1 / T) * batch.log_ratios[d, n, k].exp() ** LAMBDA
            expected += batch.weights[d, n] * math.log(density)
    assert found == pytest.approx(expected.item())


def test_the_guide_starts_at_the_prior(batch):
    found, domains = drawn(NewDomainGuide(NewDomainModel(PRIOR, domains=2)), batch)
    assert found == pytest.approx(sum(prior_log_density(*each) for each in domains).item())


def test_the_guides_density(batch):
    guide = NewDomainGuide(NewDomainModel(PRIOR, domains=2))
    for parameter in guide.parameters():
        torch.nn.init.normal_(parameter)
    found, domains = drawn(guide, batch)
    expected = 0
    for d, (b, c, pi) in enumerate(domains):
        q = {name: parameter[d, 0].detach() for name, parameter in guide.named_parameters()}
        c_loc = q["c_loc"] + q["c_slope"] * (b - q["b_loc"])
        expected += normal_log_density(b, q["b_loc"], q["b_log_scale"].exp())
        expected += normal_log_density(c, c_loc, q["c_log_scale"].exp()).sum()
        expected += dirichlet_log_density(pi, q["log_alpha"].exp())
    assert found == pytest.approx(expected.item())


def test_given_all_labels_the_amortized_guide_is_the_exact_posterior(batch):
    """Then log p - log q is the evidence, whatever is drawn."""
    batch, model = replace(batch, y=batch.y.abs()), NewDomainModel(PRIOR, domains=2)
    evidences = [
        -pyro.infer.Trace_ELBO(1, 2).loss(model, AmortizedGuide(model), batch) for _ in range(4)
    ]
    assert np.ptp(evidences) < 1e-6
    model.start = AmortizedGuide(model).infer(batch).posterior
    started = -pyro.infer.Trace_ELBO(1, 2).loss(model, NewDomainGuide(model), batch)
    assert started == pytest.approx(evidences[0])
