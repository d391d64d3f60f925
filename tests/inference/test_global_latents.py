"""Autoguides for global latents, and predictions that average over a posterior."""

import copy
from pathlib import Path

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine
from pyro.infer import autoguide
from scipy import integrate, special, stats

import pyro_dg
from pyro_dg.inference.point import centre
from pyro_dg.inspection.judging.units import unit_kls
from pyro_dg.nets.regression import StudentT
from pyro_dg.outcomes.numbers.outcome import Numbers
from tests import toys

LAST_LAYER = f"{Path(__file__).parents[2] / 'examples' / 'last_layer.py'}:LastLayer"


def prior():
    pyro.sample("w", dist.Normal(torch.zeros(2, 3), 1.0).to_event(2))
    pyro.sample("scale", dist.LogNormal(0.0, 1.0))
    pyro.sample("shares", dist.Dirichlet(torch.ones(3)))


@pytest.mark.parametrize(
    "name",
    ["Normal", "DiagonalNormal", "MultivariateNormal", "LowRankMultivariateNormal", "IAFNormal"],
)
def test_an_autoguides_draws_density_and_gradient_stay_as_they_are(name):
    torch.manual_seed(0)
    posterior = pyro_dg.AutoPosterior(getattr(autoguide, f"Auto{name}")(prior))
    found = []
    for guide in (posterior, posterior.autoguide):
        torch.manual_seed(1)
        with pyro.get_param_store().scope():
            trace = poutine.trace(guide).get_trace()
        log_q = trace.log_prob_sum()
        found.append(
            (
                trace.nodes["_RETURN"]["value"],
                log_q,
                torch.autograd.grad(log_q, [*posterior.parameters()]),
            )
        )
    torch.testing.assert_close(*found, rtol=1e-3, atol=1e-3)
    shares = poutine.trace(posterior).get_trace().nodes["shares"]["fn"]
    assert centre(shares).sum().item() == pytest.approx(1)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    settings = {"epochs": 10, "learning_rate": 0.03, "val_fraction": 0}
    return toys.train(tmp_path_factory.mktemp("last"), LAST_LAYER, "vectors", **settings)


def test_each_dimension_of_a_joint_posterior_has_its_kl(run):
    look = pyro_dg.inspect(run)
    found = unit_kls(look.probe, look.examples(toys.toy_arrays("vectors", count=4)[0]))["w"]
    q = run.guide.q_w.autoguide.get_posterior()
    exact = torch.distributions.kl_divergence(dist.Normal(q.mean, q.stddev), dist.Normal(0.0, 1.0))
    np.testing.assert_allclose(found, exact.detach(), atol=0.2)


def test_a_bound_without_data_is_not_compared(run, monkeypatch):
    monkeypatch.setattr(type(run.model), "auxiliary", frozenset({"y"}))
    with pytest.raises(pyro_dg.InputError, match=r"would hold no data"):
        pyro_dg.compare(run, [])


def test_samples_average_over_the_posterior_whatever_the_batch(run):
    x = toys.toy_arrays("vectors", count=12)[0]
    found = run.predict(x, samples=200)
    with torch.no_grad():
        torch.manual_seed(0)
        batch, networks = run.predictor.batch_of(torch.tensor(x)), copy.deepcopy(run.predictor)
        features = networks.eval().model.encoder(batch.x_aug)
        w = networks.guide.q_w.autoguide.get_posterior().sample([5000]).reshape(5000, -1, 2)
        p = (features @ w[:, :-1] + w[:, -1:]).softmax(-1).numpy()
    information = (special.entr(p.mean(0)) - special.entr(p).mean(0)).sum(-1)
    assert found.probabilities == pytest.approx(p.mean(0), abs=0.03)
    assert found.uncertainty == pytest.approx(information, rel=0.3)

    few = run.predict(x, samples=4)
    again = pyro_dg.load(run.path, trust_code=True).predict(x[::-1], samples=4, batch_size=5)
    assert again.probabilities[::-1] == pytest.approx(few.probabilities, abs=1e-5)
    assert again.uncertainty[::-1] == pytest.approx(few.uncertainty, abs=1e-5)
    assert run.predict(x).uncertainty is None


@pytest.mark.parametrize(
    "options", [{"samples": n} for n in (0, 2.5, "3", 10**9)] + [{"samples": 2, "adapt": True}]
)
def test_wrong_samples(run, options):
    with pytest.raises(pyro_dg.InputError, match="samples"):
        run.predict(np.zeros((1, 6)), **options)


def test_weight_decay_spares_a_global_posterior(tmp_path):
    def scales(weight_decay):
        settings = {"weight_decay": weight_decay, "learning_rate": 1e-4, "epochs": 1}
        trained = toys.train(tmp_path / str(weight_decay), LAST_LAYER, "vectors", **settings)
        return trained.guide.q_w.autoguide.scale.mean().item(), trained.model.encoder[
            1
        ].weight.norm().item()

    (free, large), (decayed, small) = scales(0), scales(2000)
    assert decayed == pytest.approx(free, rel=0.01)
    assert small < 0.9 * large


@pytest.mark.parametrize("spread", [0.0, 0.3, 3.0, 300.0])
def test_the_mutual_information_of_a_number(spread):
    logits = torch.randn(16, 3, generator=torch.Generator().manual_seed(0))
    logits = logits * torch.tensor([spread, 0.2 * bool(spread), 0])
    t = StudentT(logits.double())
    y = np.sort((t.loc + t.scale * torch.linspace(-8, 8, 400).sinh()[:, None]).ravel())
    p = stats.t.pdf(y[:, None], t.df, t.loc, t.scale)
    exact = integrate.trapezoid(special.rel_entr(p, p.mean(1, keepdims=True)).mean(1), y)
    found = Numbers(0.0, 1.0, 1).mutual_information(logits).item()
    assert found == pytest.approx(exact, rel=0.1, abs=1e-6)
