import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from PIL import Image

import pyro_dg
from tests import toys


@pytest.mark.parametrize("method", ["hduva", "diva"])
def test_the_decoder_gets_the_seeds_style_the_class_prior_and_no_residual(method):
    experiment, x = toys.prepare(method), toys.toy_arrays()[0][:3]
    inspector, model = pyro_dg.inspect(experiment), experiment.model.eval()
    z_d = torch.tensor(inspector.latents(x)["z_d"])
    with torch.no_grad():
        z_y = model.class_prior(torch.ones(3, dtype=int), True).mean
        expected = model.likelihood(z_d, z_y, torch.zeros(3, 4)).mean
    np.testing.assert_allclose(inspector.generate(x, at_mean=True)[:, 1], expected, atol=1e-6)


def test_the_seed_fixes_the_draws(healthy):
    first, again, other = (healthy.generate(seed=seed) for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("method", ["vbcls", "lhduva", "whduva", "hduva-no-zx"])
def test_both_seed_and_class_reach_the_image(method):
    images = pyro_dg.inspect(toys.prepare(method)).generate("test", at_mean=True)
    assert not np.array_equal(images[0, 0], images[0, 1])
    assert not np.array_equal(images[0, 0], images[1, 0])


class Tinted(pyro_dg.Model):
    """A user's model that needs no training: an image is its tint, brighter by its class."""

    classifies_from = ("level",)
    step = 0.25

    def __init__(self, problem, settings):
        super().__init__(problem, settings)
        self.classifier = pyro_dg.Classifier(1, 2)

    def forward(self, batch):
        pyro.module("model", self)
        with batch.domain_plate(), batch.example_plate():
            tint = pyro.sample("tint", dist.Normal(torch.zeros(3), 1).to_event(1))
            mean = self.step * batch.y.unsqueeze(-1)
            level = pyro.sample("level", dist.Normal(mean, 1).to_event(1))
            pixels = (tint + level)[..., None, None].expand_as(batch.x)
            pyro.sample("image", dist.Normal(pixels, 1).to_event(3), obs=batch.x)
            pyro_dg.observe_known("y", self.classifier(level), batch.y)

    def logits(self, batch, latents):
        return self.classifier(latents["level"]).logits


class ByColour(pyro_dg.Guide):
    def __init__(self, model):
        super().__init__(model)
        self.q_level = pyro_dg.NormalHead(3, 1)

    def forward(self, batch):
        pyro.module("guide", self)
        colour = batch.x.mean((-1, -2))
        with batch.domain_plate(), batch.example_plate():
            pyro.sample("tint", dist.Normal(colour, 1).to_event(1))
            pyro.sample("level", self.q_level(colour))


class Tinting(pyro_dg.Method):
    model = Tinted
    guide = ByColour


class Classless(Tinting):
    model = type("Flat", (Tinted,), {"step": 0.0})


def test_a_users_model_keeps_what_does_not_depend_on_the_class():
    x = toys.toy_arrays()[0][:4]
    images = pyro_dg.inspect(toys.prepare(Tinting)).generate(x, at_mean=True)
    assert images.shape == (4, 2, 3, 12, 12)
    tints = x.mean((2, 3)) / 255
    np.testing.assert_allclose(images[..., 0, 0], np.stack([tints, tints + 0.25], 1), rtol=1e-5)


@pytest.mark.parametrize(
    ("method", "kind", "cause"),
    [
        ("erm", "images", "does not model its inputs"),
        ("hduva", "vectors", "explains feature vectors"),
        (Classless, "images", "neither a prior nor the likelihood depends on the class"),
    ],
)
def test_refusals(method, kind, cause):
    with pytest.raises(pyro_dg.InputError, match=cause):
        pyro_dg.inspect(toys.prepare(method, kind)).generate()


def test_the_command_takes_seed_files_and_keeps_them(healthy, tmp_path, cli):
    seed = tmp_path / "seed.png"
    Image.fromarray(toys.toy_arrays()[0][0].transpose(1, 2, 0)).save(seed)
    before = seed.read_bytes()
    assert cli("generate", healthy.folder.path, seed, "--out", seed).exit_code == 2
    assert seed.read_bytes() == before
    out = tmp_path / "new" / "grid.png"
    assert cli("generate", healthy.folder.path, seed, "--out", out).stdout == f"{out}\n"
    assert Image.open(out).format == "PNG"
