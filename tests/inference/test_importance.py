import math

import pyro
import pyro.distributions as dist
import pytest
import torch

from pyro_dg import Batch, InputError
from pyro_dg.inference.importance import importance_weighted_bound

X = torch.tensor([[-1.0, 0.5, 2.0], [0.0, 1.0, 3.0]])
BATCH = Batch(X, X, torch.zeros(2, 3).long(), torch.zeros(2, 3).long(), True, True)
LOG_P = dist.Normal(0.0, math.sqrt(2)).log_prob(X)


class Gaussian:
    """z ~ N(0, 1) and x ~ N(z, 1), so that x ~ N(0, 2) and z | x ~ N(x / 2, 1 / 2)."""

    auxiliary = frozenset({"penalty"})

    def __call__(self, batch):
        with batch.domain_plate(), batch.example_plate():
            z = pyro.sample("z", dist.Normal(0.0, 1.0))
            pyro.sample("x", dist.Normal(z, 1.0), obs=batch.x)
            pyro.factor("penalty", 100 + z)
        pyro.deterministic("spread", z.std())


class SharedGaussian(Gaussian):
    def __call__(self, batch):
        with batch.domain_plate():
            z = pyro.sample("z", dist.Normal(0.0, 1.0))
            with batch.example_plate():
                pyro.sample("x", dist.Normal(z, 1.0), obs=batch.x)


def normal_guide(slope, variance):
    def guide(batch):
        with batch.domain_plate(), batch.example_plate():
            pyro.sample("z", dist.Normal(slope * batch.x, math.sqrt(variance)))

    return guide


def test_the_exact_posterior_gives_log_p_from_one_sample():
    bound = importance_weighted_bound(Gaussian(), normal_guide(0.5, 0.5), BATCH, 1)
    torch.testing.assert_close(bound, LOG_P)


def test_a_poor_guide_rises_from_its_elbo_towards_log_p():
    torch.manual_seed(0)
    x = torch.full((1, 4000), 2.0)
    batch = Batch(x, x, x.long(), x.long(), True, True)
    elbo, few, many = (
        importance_weighted_bound(Gaussian(), normal_guide(0, 1), batch, samples).mean()
        for samples in (1, 5, 50)
    )
    assert elbo == pytest.approx(-math.log(2 * math.pi) / 2 - 2.5, abs=0.1)
    assert elbo < few < many < LOG_P[0, 2] < many + 0.05


def test_examples_that_share_a_latent_share_their_bound():
    def exact(batch):
        with batch.domain_plate():
            pyro.sample("z", dist.Normal(batch.x.sum(-1, keepdim=True) / 4, 0.5))

    joint = dist.MultivariateNormal(torch.zeros(3), torch.eye(3) + 1).log_prob(X)
    bound = importance_weighted_bound(SharedGaussian(), exact, BATCH, 4)
    torch.testing.assert_close(bound, (joint / 3)[:, None].expand(2, 3))


def test_needs_a_sample():
    with pytest.raises(InputError, match="at least 1 sample"):
        importance_weighted_bound(Gaussian(), normal_guide(0, 1), BATCH, 0)
