"""`mixed` on a linear model with known effects, whose posterior has a closed form."""

import numpy as np
import pytest
import torch

import pyro_dg
from pyro_dg.kinds.recipe import Inputs
from pyro_dg.models.mixed import MixedModel

SIZES = [4, 8, 12, 16, 24, 32, 40, 56]
NOISE = 0.5


class LinearMixedModel(MixedModel):
    def __init__(self, problem, settings):
        super().__init__(problem, settings)
        self.encoder = torch.nn.Identity()


class LinearMixed(pyro_dg.Mixed):
    model = LinearMixedModel


@pytest.fixture(scope="module")
def data():
    rng, d = np.random.default_rng(0), np.repeat(np.arange(len(SIZES)), SIZES)
    x, (intercepts, slopes) = rng.normal(size=(len(d), 1)), rng.normal(size=(2, len(SIZES)))
    y = 0.6 * intercepts[d] + (1 + 0.4 * slopes[d]) * x[:, 0] + NOISE * rng.normal(size=len(d))
    return pyro_dg.from_arrays(x, y, d)


@pytest.mark.parametrize(("batch_size", "epochs"), [(32, 30), (96, 70)])
def test_the_posterior_is_the_exact_one_at_any_batch_size(data, batch_size, epochs, tmp_path):
    settings = {"latent_dim": 1, "slopes": 0, "val_fraction": 0, "weight_decay": 0}
    settings |= {"batch_size": batch_size, "epochs": epochs, "learning_rate": 0.08}
    run = pyro_dg.train(LinearMixed, data, out=tmp_path, **settings)
    model, batch = run.model, run.predictor.feed(data).batch(np.arange(len(data))[None])
    with torch.no_grad():
        design, noise = model.design(batch.x_aug[0]), model.regressor(batch.x_aug[0]).stddev
        q = run.guide.posterior(torch.arange(len(SIZES)))
        new = model.logits(batch, {})[0, :, 1].exp()
    assert float(noise.mean()) * model.problem.numbers.scale == pytest.approx(NOISE, rel=0.2)

    gaps, ratios = [], []
    for d in range(len(SIZES)):
        rows = batch.d[0] == d
        whitened = design[rows] / noise[rows, None]
        covariance = (whitened.T @ whitened + model.scales.detach().pow(-2).diag()).inverse()
        mean = covariance @ whitened.T @ ((batch.y[0] - design[:, 1]) / noise)[rows]
        gaps.append((q.mean[d] - mean) / covariance.diag().sqrt())
        ratios.append(q.stddev[d] / covariance.diag().sqrt())
    assert torch.stack(gaps).square().mean().sqrt() < 0.35
    assert torch.stack(ratios).log().mean().abs() < 0.12
    assert torch.stack(ratios).log().abs().max() < 0.45

    # At a new domain the effects are integrated out, and nothing is inferred from the inputs.
    assert (new > 1.25 * noise).all()
    assert not run.domain_sites


def test_classes_are_refused_with_the_methods_that_suit():
    data = pyro_dg.from_arrays(np.eye(8), list("abababab"), list("ccccdddd"))
    with pytest.raises(pyro_dg.InputError, match=r"mixed cannot predict classes.*erm"):
        pyro_dg.prepare("mixed", data)


def test_scores_that_were_read_as_classes_are_refused_with_the_setting():
    data = pyro_dg.from_arrays(np.eye(8), [1, 2] * 4, list("ccccdddd"))
    with pytest.raises(pyro_dg.InputError, match=r"cannot predict classes.*outcome=number"):
        pyro_dg.prepare("mixed", data)


def test_erm_gets_the_same_recipe():
    inputs = Inputs((10,), 1000, kind="vector", outcome="number")
    ours, theirs = (method.preset("default", inputs) for method in (pyro_dg.Mixed, pyro_dg.ERM))
    assert ours.items() - theirs.items() == {("domains_per_step", 32)}
