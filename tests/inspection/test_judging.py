"""The figures of a guide, against their exact values."""

import math

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch

import pyro_dg
from benchmarks.posteriors import NOISE, Correlated, SumModel
from pyro_dg.inference.importance import pareto_k
from pyro_dg.inspection.judging import amortization, gradients, units
from pyro_dg.inspection.judging.replication import predictive_check
from pyro_dg.outcomes.intervals import crossed_interval

VARIANCE = 1 / (1 + NOISE**-2)


class FirstOnly(SumModel):
    """The posterior is diagonal, and its second dimension is the prior's."""

    def mean(self, z):
        return z[..., :1]


class Shifted(pyro_dg.Guide):
    """The exact posterior, moved by some of its standard deviations."""

    def __init__(self, model):
        super().__init__(model)
        self.shift = torch.nn.Parameter(torch.zeros(2))

    def forward(self, batch):
        pyro.module("guide", self)
        loc = batch.x * torch.tensor([1 - VARIANCE, 0])
        scale = torch.tensor([VARIANCE, 1]).sqrt()
        with batch.domain_plate(), batch.example_plate():
            pyro.sample("z", dist.Normal(loc + scale * self.shift, scale).to_event(1))


class Conjugate(Correlated):
    model = FirstOnly
    guide = Shifted


@pytest.fixture(scope="module")
def look():
    x = np.random.default_rng(0).normal(size=(320, 1))
    data = pyro_dg.from_arrays(x, np.arange(320) % 2, np.arange(320) % 3)
    return pyro_dg.inspect(pyro_dg.prepare(Conjugate, data))


def shifted(look, *shift):
    look.probe.guide.shift.data = torch.tensor(shift, dtype=torch.float)
    return look.probe, look.examples()


def test_the_amortization_gap_is_the_kl_to_the_posterior(look, monkeypatch):
    monkeypatch.setattr(amortization, "STEPS", 100)
    monkeypatch.setattr(amortization, "DRAWS", 24)
    gaps = amortization.amortization_gaps(*shifted(look, 2, -1))
    assert gaps.mean() == pytest.approx((2**2 + 1**2) / 2, abs=0.25)


def test_a_unit_is_active_if_it_varies_and_leaves_its_prior(look):
    use = units.latent_use(*shifted(look, 0, 1))["z"]
    assert use["kl"][1] == pytest.approx(0.5, abs=1e-4)
    assert (use["active_units"], use["inactive"]) == (1, [1])  # far from its prior, but constant


def test_a_unit_that_varies_as_its_prior_does_is_not_active(look, monkeypatch):
    monkeypatch.setattr(units, "unit_kls", lambda *_: {"z": np.array([0.04, 0.0])})
    use = units.latent_use(*shifted(look, 0, 0))["z"]
    assert (use["varying_units"], use["active_units"]) == (1, 0)


def test_the_gradient_is_noise_at_the_optimum_and_signal_away_from_it(look, monkeypatch):
    monkeypatch.setattr(gradients, "DRAWS", 16)
    assert gradients.gradient_snr(*shifted(look, 0, 0)) < 0.6
    expected = 2 * math.sqrt(len(look.examples())) / (1 - VARIANCE)
    assert gradients.gradient_snr(*shifted(look, 2, 0)) == pytest.approx(expected, rel=0.4)


def test_replicas_resemble_their_inputs_under_the_right_posterior_alone(look):
    right, moved = (predictive_check(*shifted(look, by, 0)) for by in (0, 4))
    assert [row["p"] for row in right] == pytest.approx([0.5, 0.5], abs=0.15)
    assert {row["statistic"]: round(row["p"]) for row in moved} == {"mean": 1, "misfit": 0}


@pytest.mark.parametrize("k", [0.3, 1, 4])
def test_pareto_k_finds_the_shape_of_a_tail(k):
    exponential = torch.tensor(np.random.default_rng(0).exponential(size=(20, 2000)))
    assert np.mean([pareto_k(k * each) for each in exponential]) == pytest.approx(k, rel=0.2)


def test_an_interval_allows_for_seeds_and_examples_alike():
    rng, groups, covered = np.random.default_rng(0), np.arange(30).astype(str), []
    for seed_spread in np.repeat([0.02, 1], 150):
        values = seed_spread * rng.normal(size=(3, 1)) + rng.normal(size=30)
        low, high = crossed_interval(values, groups)[1]
        covered.append(low < 0 < high)
    assert all(0.88 < np.mean(half) < 0.99 for half in (covered[:150], covered[150:]))
