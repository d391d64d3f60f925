"""Each objective against exact values, and against Pyro's own estimator where there is one."""

from types import SimpleNamespace

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.infer import RenyiELBO, TraceEnum_ELBO, TraceMeanField_ELBO

import pyro_dg
from benchmarks import conjugate
from pyro_dg.inference.objective import Objective, ObjectiveSettings
from pyro_dg.inference.weights import SiteWeights
from tests import toys

COUNT = 48
DATA = conjugate.made_up(COUNT)
IWAE = {"objective": "iwae", "particles": 3}


@pytest.fixture(autouse=True)
def own_store():
    with pyro.get_param_store().scope():
        yield


def at_the_posterior(**settings):
    experiment = pyro_dg.prepare(conjugate.Conjugate, DATA, val_fraction=0, **settings)
    state, evidence = conjugate.exact(experiment)
    experiment.guide.load_state_dict(state)
    return experiment, evidence


def loss_and_gradients(elbo, programs, batch, parameters):
    torch.manual_seed(0)
    loss = elbo.differentiable_loss(*programs, batch)
    return loss, torch.autograd.grad(loss, list(parameters))


@pytest.mark.parametrize("settings", [{}, {"particles": 2}, IWAE])
def test_at_the_posterior_a_sampled_bound_is_the_evidence_and_its_gradient_has_no_noise(settings):
    experiment, evidence = at_the_posterior(batch_size=COUNT, kl="sampled", **settings)
    of = experiment.weighted(), next(experiment.batches()), list(experiment.guide.parameters())
    loss, gradients = loss_and_gradients(experiment.objective(), *of)
    assert loss.item() == pytest.approx(-evidence, abs=1e-4)
    assert max(gradient.abs().max() for gradient in gradients) < 1e-4
    assert loss_and_gradients(TraceMeanField_ELBO(), *of)[1][2].abs().max() > 0.01


@pytest.mark.parametrize("batch_size", [12, COUNT])
@pytest.mark.parametrize("settings", [{}, {"kl": "sampled"}, IWAE])
def test_over_an_epoch_each_bound_is_the_evidence(settings, batch_size):
    experiment, evidence = at_the_posterior(batch_size=batch_size, **settings)
    nats, error = conjugate.bound(experiment, epochs=batch_size)
    assert abs(nats - evidence) < 3 * error + 1e-4 < 0.1


def test_small_batches_train_the_posterior_of_all_the_data(tmp_path):
    exact = at_the_posterior()[0].guide.state_dict()

    class TooWide(conjugate.ConjugateGuide):
        def __init__(self, model):
            super().__init__(model)
            self.load_state_dict(exact | {"g": exact["g"] + torch.tensor([0.0, 0.5])})

    settings = {"batch_size": 12, "epochs": 25, "kl": "sampled", "guide": TooWide}
    settings |= {"val_fraction": 0, "learning_rate": 0.04, "warmup_epochs": 0, "weight_decay": 0}
    run = pyro_dg.train(conjugate.Conjugate, DATA, out=tmp_path, **settings)
    for name, true in exact.items():
        torch.testing.assert_close(run.guide.state_dict()[name], true, atol=0.2, rtol=0)

    loc, log_scale = run.guide.g.detach()
    kl = torch.distributions.kl_divergence(dist.Normal(loc, log_scale.exp()), dist.Normal(0, 1))
    kl = kl.item()
    look = pyro_dg.inspect(run, DATA)
    assert look.terms("train")["g"].sum() == pytest.approx(kl, rel=1e-4)
    summary = look.summary(samples=1)
    assert [row["terms"]["g"] * COUNT for row in summary["by_domain"]] == pytest.approx([kl] * 3)
    assert "collapsed_latent" not in [found["kind"] for found in summary["diagnoses"]]


def test_the_importance_weighted_bound_rises_to_the_evidence():
    gaps = []
    for particles in (1, 4, 32):
        settings = IWAE | {"particles": particles, "kl": "sampled", "batch_size": COUNT}
        experiment, evidence = at_the_posterior(**settings)
        experiment.guide.z.data = torch.tensor([1.0, 0, 0])  # the prior
        gaps.append(evidence - conjugate.bound(experiment, epochs=4)[0])
    assert gaps[0] > 3 * gaps[1] > 9 * abs(gaps[2])


class Chain:
    """a -> b -> x, with a classifier of b, and a guide that is far from the posterior."""

    def __init__(self, size, weights, flow=False):
        self.batch = SimpleNamespace(size=size)
        self.p = torch.tensor([0.5, -0.3, 0.6, 0.2, -0.4, 0.7], requires_grad=True)
        self.programs = [SiteWeights(weights).apply(p) for p in (self.model, self.guide)]
        self.cache_size = int(flow)

    def model(self, batch):
        with pyro.plate("batch", batch.size, dim=-1):
            b = pyro.sample("b", dist.Normal(pyro.sample("a", dist.Normal(0.0, 1.0)), 1.0))
            pyro.sample("x", dist.Normal(self.p[5] * b, 0.7), obs=torch.ones(batch.size))
            pyro.sample("y", dist.Bernoulli(logits=b), obs=torch.ones(batch.size))

    def guide(self, batch):
        with pyro.plate("batch", batch.size, dim=-1):
            a = pyro.sample("a", dist.Normal(self.p[0], self.p[1].exp()))
            moved = dist.transforms.AffineTransform(
                self.p[2] * a + self.p[3], self.p[4].exp(), cache_size=self.cache_size
            )
            pyro.sample("b", dist.TransformedDistribution(dist.Normal(0 * a, 1.0), moved))


@pytest.mark.parametrize("settings", [{"kl": "sampled"}, IWAE])
@pytest.mark.parametrize("flow", [False, True])
def test_path_gradients_keep_the_mean_under_any_weights(settings, flow):
    class WithScores(Objective):
        def _control_variates(self, particles):
            return 0.0

    chain = Chain(200_000, {"a": 0.3, "b": 2.0, "y": 5.0}, flow)
    found = [
        loss_and_gradients(
            kind(ObjectiveSettings(**settings), (), ["y"]), chain.programs, chain.batch, [chain.p]
        )
        for kind in (Objective, WithScores)
    ]
    assert found[0][0] == found[1][0]
    assert 1e-5 < (found[0][1][0] - found[1][1][0]).abs().max() < 0.02


def test_particles_and_the_importance_weighted_bound_are_pyros():
    experiment = toys.prepare("hduva", "vectors", particles=3)
    of = experiment.weighted(), next(experiment.batches()), list(experiment.guide.parameters())
    theirs = loss_and_gradients(TraceMeanField_ELBO(num_particles=3), *of)
    torch.testing.assert_close(loss_and_gradients(experiment.objective(), *of), theirs)

    experiment = toys.prepare("hduva", "vectors", gamma_y=0, **IWAE)
    batch, losses = next(experiment.batches()), []
    for elbo in (experiment.objective(), RenyiELBO(alpha=0, num_particles=3)):
        torch.manual_seed(0)
        losses.append(elbo.loss(*experiment.weighted(), batch))
    assert losses[1] == pytest.approx(batch.size * losses[0], rel=1e-5)


def test_pyros_importance_weights_refuse_a_latent_of_which_the_batch_has_a_share():
    experiment, _ = at_the_posterior(batch_size=12)
    with pytest.raises(pyro_dg.InputError, match=r"Site 'g' .* experiment.objective\(\)"):
        RenyiELBO().loss(*experiment.weighted(), next(experiment.batches()))


@pytest.mark.parametrize("kl", ["analytic", "sampled"])
def test_free_bits_floor_each_dimension(kl):
    loc = torch.tensor([0.1, 2.0], requires_grad=True)  # KLs of 0.005 and 2 nats

    def program(at):
        def draw(batch):
            with pyro.plate("batch", batch.size, dim=-1):
                pyro.sample("z", dist.Normal(at, 1.0).to_event(1))

        return SiteWeights({"z": 3}).apply(draw)

    objective = Objective(ObjectiveSettings(free_bits=0.5, kl=kl))
    programs, batch = (program(torch.zeros(2)), program(loc)), SimpleNamespace(size=100_000)
    loss, [gradient] = loss_and_gradients(objective, programs, batch, [loc])
    assert loss.item() == pytest.approx(3 * (0.5 + 2), abs=0.05)
    assert gradient.tolist() == pytest.approx([0, 3 * 2], abs=0.03)
    assert objective.terms["z"].value.item() == pytest.approx(2.005, abs=0.02)


@pytest.mark.parametrize("offset", [0.0, 80.0], ids=["near", "thousands of nats away"])
def test_discrete_latents_are_summed_out_as_by_pyro(offset):
    torch.manual_seed(0)
    first, second, means, loc = parameters = [
        torch.randn(shape, requires_grad=True) for shape in ((3,), (3,), (3,), (2, 4))
    ]
    x, summed = torch.randn(2, 4) + offset, {"enumerate": "parallel"}

    def model(batch):
        with pyro.plate("domains", 2, dim=-2), pyro.plate("batch", 4, dim=-1):
            k = pyro.sample("k", dist.Categorical(logits=first), infer=summed)
            j = pyro.sample("j", dist.Bernoulli(logits=second[k]), infer=summed)
            z = pyro.sample("z", dist.Normal(means[k], 1.0))
            pyro.sample("x", dist.Normal(z + j / (1 + offset), 1.0), obs=x)

    def guide(batch):
        with pyro.plate("domains", 2, dim=-2), pyro.plate("batch", 4, dim=-1):
            pyro.sample("z", dist.Normal(loc, 0.5))

    ours, programs = Objective(ObjectiveSettings()), list(map(SiteWeights().apply, (model, guide)))
    found = [
        loss_and_gradients(elbo, programs, SimpleNamespace(size=8), parameters)
        for elbo in (ours, TraceEnum_ELBO(max_plate_nesting=2))
    ]
    torch.testing.assert_close(*found, rtol=1e-5, atol=1e-4)
    assert list(ours.terms) == ["k", "j", "z", "x"]
    assert all(0 < ours.terms[site].value < np.log(6) for site in "kj")
