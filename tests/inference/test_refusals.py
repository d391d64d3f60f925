"""What an objective cannot support is refused before training, by the name of its site."""

import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.infer.autoguide import AutoDelta, AutoNormal
from torch import nn

import pyro_dg
from tests import toys

SUMMED, IWAE = {"enumerate": "parallel"}, {"objective": "iwae"}
NORMAL, COIN = dist.Normal(0.0, 1.0), dist.Bernoulli(0.5)


def nothing(*_):
    return None


def method(story=nothing, guess=nothing, logits=None, build=nothing):
    """A latent z for each example. The model then runs `story`, and the guide `guess`."""

    class Model(pyro_dg.Model):
        classifies_from = ("z",)

        def forward(self, batch):
            with batch.domain_plate(), batch.example_plate():
                z = pyro.sample("z", dist.Normal(torch.zeros(2), 1.0).to_event(1))
                pyro.sample("first", dist.Normal(z[..., 0], 1.0), obs=batch.x[..., 0])
            story(batch, z)

        def logits(self, batch, latents):
            return logits(batch, latents["z"]) if logits else latents["z"]

    class Guide(pyro_dg.Guide):
        def __init__(self, model):
            super().__init__(model)
            self.slope, self.extra = nn.Parameter(torch.zeros(2)), build()

        def head(self, x):
            return dist.Normal(self.slope * x[..., :2], 1.0).to_event(1)

        def forward(self, batch):
            pyro.module("guide", self)
            with batch.domain_plate(), batch.example_plate():
                pyro.sample("z", self.head(batch.x))
            guess(batch, None)

    return type("Mine", (pyro_dg.Method,), {"model": Model, "guide": Guide, "__module__": __name__})


def with_head(head, **options):
    made = method(**options)
    usual = made.guide.head
    made.guide.head = lambda guide, x: head(guide, x, lambda x: usual(guide, x))
    return made


def of_each(name, fn, **options):
    def draw(batch, z):
        with batch.domain_plate(), batch.example_plate():
            return pyro.sample(name, fn, **options)

    return draw


def of_a_domain(batch, z):
    with batch.domain_plate():
        pyro.sample("k", COIN, infer=SUMMED)


def in_another_plate(batch, z):
    with pyro.plate("features", 6, dim=-1):
        pyro.sample("w", NORMAL)


def in_a_chain(batch, z):
    for _ in pyro.markov(range(1)):
        of_each("k", COIN, infer=SUMMED)(batch, z)


def draw_w(*_):
    pyro.sample("w", NORMAL)


def planar():
    return with_head(
        lambda guide, x, usual: dist.TransformedDistribution(usual(x), [guide.extra]),
        build=lambda: dist.transforms.planar(2),
    )


REFUSED = {
    "has none that the guide draws. It has no latents, only 'y'": ("erm", IWAE),
    "has none that the guide draws. Its latents are .*'psi'": ("metavib", IWAE),
    "free_bits floors .* only 'y'": ("erm", {"free_bits": 0.1}),
    "no KL of its own that free_bits": ("hduva", IWAE | {"free_bits": 0.1}),
    "decoder twice": ("hduva", IWAE | {"compile": True}),
    "site 'tie' ties them together.* depends on z": (
        method(lambda batch, z: pyro.sample("tie", dist.Normal(z.mean(), 1), obs=torch.ones(()))),
        IWAE,
    ),
    "site 'z' has it only for its own draw": (planar(), IWAE),
    "site 'z' has it only for its own": (planar(), {"kl": "sampled"}),
    "no site 'k'. To sum it out": (method(of_each("k", COIN)), {}),
    "site 'k' cannot be reparameterized.* Remove it from the guide": (
        method(of_each("k", COIN), of_each("k", COIN)),
        {},
    ),
    "Site 'k' is marked .* its Poisson": (
        method(of_each("k", dist.Poisson(1.0), infer=SUMMED)),
        {},
    ),
    "Site 'k' is summed out.* outside batch.example_plate": (method(of_a_domain), {}),
    "Site 'k' cannot be summed out under pyro.markov": (method(in_a_chain), {}),
    "Site 'w' lies in the plate 'features'": (method(in_another_plate, in_another_plate), {}),
    "Site 'w' lies in no plate.* batch.x": (
        method(draw_w, lambda batch, _: pyro.sample("w", dist.Normal(batch.x.mean(), 1.0))),
        {},
    ),
    "extra is a bare AutoNormal": (method(draw_w, build=lambda: AutoNormal(draw_w)), {}),
    "cannot take AutoDelta": (method(build=lambda: pyro_dg.AutoPosterior(AutoDelta(draw_w))), {}),
    "Model.logits pools over": (method(logits=lambda b, z: z - z.mean(1, keepdim=True)), {}),
    "Model.logits pools over a batch's row": (method(logits=lambda b, z: z / b.size), {}),
    "Site 'z' pools over": (with_head(lambda g, x, usual: usual(x - x.mean(1, keepdim=True))), {}),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refused_before_the_folder_is_made(message, tmp_path):
    refused, settings = REFUSED[message]
    with pytest.raises(pyro_dg.InputError, match=message):
        toys.train(tmp_path / "run", refused, "vectors", **settings)
    assert not (tmp_path / "run").exists()


def test_look_alikes_pass_and_keep_their_zeros():
    in_training = with_head(lambda g, x, usual: usual(x - g.training * x.mean(1, keepdim=True)))
    noisy = method(logits=lambda batch, z: z + torch.randn_like(z))
    for allowed in (in_training, noisy, planar()):
        assert not toys.prepare(allowed, "vectors").guide.slope.any()
