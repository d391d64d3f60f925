"""What the method contract allows beyond the built-in methods."""

import shutil
import sys

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from torch import nn

import pyro_dg
from pyro_dg.training.fit.loop import Trainer
from tests import toys


def with_penalty(penalty, **needs):
    class PenaltyModel(pyro_dg.ERMModel):
        def forward(self, batch):
            super().forward(batch)
            pyro.factor("penalty", -penalty(self.encoder(batch.x), batch))

    class Penalized(pyro_dg.ERM):
        model = PenaltyModel

        def needs(self):
            return pyro_dg.Needs(**needs)

    return Penalized


def spread_of_rows(features, batch):
    return features.mean(1).var(0, correction=0).sum()


@pytest.mark.parametrize(
    ("penalty", "needs", "expected"),
    [
        (spread_of_rows, {}, ["single_row"]),
        (lambda f, b: spread_of_rows(f, b) + f.square().mean(), {}, ["single_row"]),
        (lambda f, b: 0 * f.sum(), {"rows_by_domain": True}, ["zero_term"]),
        (spread_of_rows, {"rows_by_domain": True}, []),
        (lambda f, b: (f[b.d == 0].mean() - f.mean()).square(), {}, []),
    ],
)
def test_a_term_that_does_nothing_is_reported(penalty, needs, expected, tmp_path, caplog):
    run = toys.train(tmp_path, with_penalty(penalty, **needs), "vectors")
    diagnoses = pyro_dg.inspect(run).summary()["diagnoses"]
    assert [found["kind"] for found in diagnoses if found["site"] == "penalty"] == expected
    assert ("rows_by_domain=True" in caplog.text) == (expected == ["single_row"])


@pytest.mark.parametrize("penalty", [lambda f, b: f[1].sum(), lambda f, b: f.sum() / (len(f) - 1)])
def test_a_term_that_breaks_on_one_row_gets_its_cure(penalty):
    with pytest.raises(pyro_dg.InputError, match=r"if batch\.by_domain"):
        toys.prepare(with_penalty(penalty, rows_by_domain=True), "vectors")


def test_a_method_for_other_outcomes_is_refused_with_those_that_suit():
    with pytest.raises(pyro_dg.InputError, match=r"cannot predict classes.*suits this data:.*erm"):
        toys.prepare(with_penalty(spread_of_rows, outcomes=("number",)), "vectors")


class SmoothDecoderModel(pyro_dg.DIVAModel):
    """Penalizes a gradient, so that training needs the decoder's second derivative."""

    auxiliary = pyro_dg.DIVAModel.auxiliary | {"slope"}
    differentiates = True

    def forward(self, batch):
        super().forward(batch)
        code = batch.x.new_ones(*batch.y.shape, 3 * self.settings.latent_dim, requires_grad=True)
        (slope,) = torch.autograd.grad(self.likelihood(code).mean.sum(), code, create_graph=True)
        pyro.factor("slope", -slope.square().sum())


class SmoothDecoder(pyro_dg.DIVA):
    model = SmoothDecoderModel

    def weights(self):
        return dict.fromkeys(("x", "y", "d", "z_y", "z_d", "z_x"), 0.0)


def test_second_derivatives_train_and_are_inspected(tmp_path):
    data = toys.toy(count=24, side=(16, 16))
    run = toys.train(
        tmp_path, SmoothDecoder, data=data, networks="paper", epochs=4, learning_rate=1e-4
    )
    inspector = pyro_dg.inspect(run, data)
    slopes = inspector.trace["value"][inspector.trace["site"] == "slope"]
    assert 0 < slopes[-1] < 0.9 * slopes[0]
    assert inspector.summary(samples=2)["held_out"]["elbo"] < 0
    assert run.predict(data).probabilities.shape == (24, 2)
    with pytest.raises(pyro_dg.InputError, match="compile=false"):
        toys.prepare(SmoothDecoder, "vectors", compile=True)


class CountingModel(pyro_dg.ERMModel):
    def __init__(self, problem, settings):
        super().__init__(problem, settings)
        self.register_buffer("steps", torch.zeros(()))
        self.register_buffer("seen", torch.zeros(()))
        self.register_buffer("noise", torch.zeros(()))

    def forward(self, batch):
        if self.training:
            self.steps = self.steps + 1
        with pyro.poutine.scale(scale=1 + self.steps + self.noise):
            super().forward(batch)


class Counting(pyro_dg.ERM):
    model = CountingModel

    def before_epoch(self, phase, epoch, batches):
        phase.model.seen += sum(batch.size for batch in batches)
        phase.model.noise += torch.rand(())


def test_state_and_the_hook_resume_bit_for_bit(tmp_path, monkeypatch):
    save = Trainer.save

    def save_and_copy(trainer):
        if (trainer.position.epoch, trainer.position.step) == (1, 1):
            save(trainer)
            shutil.copytree(tmp_path / "whole", tmp_path / "broken")

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "save", save_and_copy)
        whole = toys.train(tmp_path / "whole", Counting, "vectors", epochs=3, checkpoint_seconds=0)
    assert whole.model.steps == pyro_dg.inspect(whole).trace["step"][-1]
    assert whole.model.seen == 3 * whole.config.splits["train"].n
    resumed = pyro_dg.resume(tmp_path / "broken", toys.toy("vectors"), method=Counting)
    for name in ("model.safetensors", "trace.csv"):
        assert (resumed.path / name).read_bytes() == (whole.path / name).read_bytes()


def test_a_subclasss_own_default_wins_over_the_preset_that_it_inherits():
    class Mine(pyro_dg.HDUVA):
        gamma_y: float = 7.0

    method = toys.prepare(Mine, "vectors").model.settings
    assert (method.gamma_y, method.beta_y) == (7, 10)


def test_a_guide_leaves_its_model_as_it_was():
    class Penalized(pyro_dg.HierarchicalGuide):
        auxiliary = frozenset({"pull"})

        def forward(self, batch):
            super().forward(batch)
            pyro.factor("pull", self.q_z_y.linear.weight.square().sum(), has_rsample=True)

    experiment = toys.prepare("hduva", "vectors", guide=Penalized)
    assert experiment.model.auxiliary == pyro_dg.HDUVAModel.auxiliary
    assert "pull" not in pyro_dg.inspect(experiment).probe.roles.bound


class TwoModes(dist.TorchDistribution):
    """No mean: a Normal, moved to either side at random."""

    has_rsample, support = True, dist.constraints.real_vector

    def __init__(self, loc):
        self.normal = dist.Normal(loc, 0.1).to_event(1)
        super().__init__(loc.shape[:-1], loc.shape[-1:], validate_args=False)

    def rsample(self, sample_shape=()):
        draw = self.normal.rsample(sample_shape)
        return draw + torch.randn_like(draw[..., :1]).sign()

    def log_prob(self, value):
        sides = torch.stack([self.normal.log_prob(value + side) for side in (-1, 1)])
        return sides.logsumexp(0) - np.log(2)


def pyros_mixture(loc):
    locs = torch.stack([loc - 1, loc + 1], -2)
    return dist.MixtureOfDiagNormals(locs, torch.full_like(locs, 0.1), locs[..., 0] * 0)


@pytest.mark.parametrize("mixture", [TwoModes, pyros_mixture])
def test_a_guide_with_a_mixture_is_inspected(mixture, tmp_path):
    class Head(nn.Linear):
        def forward(self, features):
            return mixture(super().forward(features))

    class MixtureGuide(pyro_dg.HierarchicalGuide):
        def __init__(self, model):
            super().__init__(model)
            self.q_z_x = Head(self.style_encoder.out_features, model.settings.latent_dim)

    run = toys.train(tmp_path, guide=MixtureGuide, epochs=1)
    inspector = pyro_dg.inspect(run, toys.toy())
    features = run.guide.style_encoder(inspector.probe.batch(inspector.examples()).x)["z_x"]
    loc = nn.Linear.forward(run.guide.q_z_x, features)[0].detach().numpy()
    assert inspector.latents()["z_x"] == pytest.approx(loc, abs=0.3)
    assert inspector.summary(samples=2)["latents"]["z_x"]["units"] == 4
    assert inspector.reconstruct().shape[1:] == inspector.generate().shape[2:] == (3, 12, 12)


def test_a_single_process_imports_nothing_that_is_for_several(tmp_path, monkeypatch):
    for name in ("", ".distributed", ".process_group", ".shared_step"):
        monkeypatch.setitem(sys.modules, f"pyro_dg.training.parallel{name}", None)
    assert toys.train(tmp_path, "erm", "vectors").metrics["epochs"] == 2


def test_a_term_that_waits_for_rows_by_domain_is_named_if_they_never_come(caplog):
    class GuardedModel(pyro_dg.ERMModel):
        def forward(self, batch):
            super().forward(batch)
            if batch.by_domain:
                pyro.factor("penalty", -spread_of_rows(self.encoder(batch.x), batch))

    class Guarded(pyro_dg.ERM):
        model = GuardedModel

    class Weighted(Guarded):
        def weights(self):
            return {"penalty": 2.0}

    assert toys.prepare(Guarded, "vectors").single_row_sites == {"penalty"}
    with pytest.raises(pyro_dg.InputError, match="rows_by_domain=True"):
        toys.prepare(Weighted, "vectors")


def test_an_undeclared_factor_in_the_bound_is_named(caplog):
    class RewardedModel(pyro_dg.HDUVAModel):
        def forward(self, batch):
            super().forward(batch)
            pyro.factor("reward", torch.tensor(1.0))

    class Rewarded(pyro_dg.HDUVA):
        model = RewardedModel

    toys.prepare(Rewarded, "vectors")
    assert "'reward' counts in the reported ELBO" in caplog.text


def test_a_bug_behind_by_domain_is_named_but_a_model_may_take_only_one_row():
    def prepared(error):
        class OneRowModel(pyro_dg.ERMModel):
            def forward(self, batch):
                super().forward(batch)
                if batch.by_domain:
                    raise error

        class OneRow(pyro_dg.ERM):
            model = OneRowModel

        return toys.prepare(OneRow, "vectors")

    assert not prepared(RuntimeError("shapes differ")).single_row_sites
    with pytest.raises(pyro_dg.InputError, match=r"OneRowModel failed on .* two rows.*typo"):
        prepared(NameError("typo"))
