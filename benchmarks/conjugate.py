"""Each objective against the exact answer, on a model with a global, a domain and a local latent.

python -m benchmarks.conjugate
"""

import tempfile

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from torch import nn

import pyro_dg

DOMAINS, NOISE = 3, 0.5
OBJECTIVES = {
    "elbo": {},
    "elbo, 2 particles": {"particles": 2},
    "elbo, sampled KL": {"kl": "sampled"},
    "elbo, 0.1 free bits": {"free_bits": 0.1},
    "iwae, 2 particles": {"objective": "iwae", "particles": 2},
}


class ConjugateModel(pyro_dg.Model):
    """An input is a covariate c and a response r. The labels play no part.

    g ~ N(0, 1)              for all examples
    u ~ N(0, 1)              for each domain
    z ~ N(u, 1)              for each example
    r ~ N(z + g c, NOISE)
    """

    classifies_from = ("g",)

    def forward(self, batch):
        c, r = batch.x.unbind(-1)
        g = pyro.sample("g", dist.Normal(0.0, 1.0))
        with batch.domain_plate():
            u = pyro.sample("u", dist.Normal(0.0, 1.0))
            with batch.example_plate():
                z = pyro.sample("z", dist.Normal(u, 1.0))
                pyro.sample("r", dist.Normal(z + g * c, NOISE), obs=r)

    def logits(self, batch, latents):
        return latents["g"] * batch.x


class ConjugateGuide(pyro_dg.Guide):
    """q(g) q(u | g) q(z | u, g, x). Each row of parameters is coefficients, then a log scale."""

    def __init__(self, model):
        super().__init__(model)
        # A wide start gives large gradients, which Adam remembers for a thousand steps.
        self.g = nn.Parameter(torch.tensor([0.0, -4.0]))
        self.u = nn.Parameter(torch.tensor([[0.0, 0.0, -4.0]] * DOMAINS))
        self.z = nn.Parameter(torch.zeros(3))

    def forward(self, batch):
        pyro.module("guide", self)
        c, r = batch.x.unbind(-1)
        g = pyro.sample("g", q_g := dist.Normal(self.g[0], self.g[1].exp()))
        standardized = (g - q_g.loc) / q_g.scale
        with batch.domain_plate():
            loc, slope, log_scale = self.u[batch.d[:, :1]].unbind(-1)
            u = pyro.sample("u", dist.Normal(loc + slope * standardized, log_scale.exp()))
            with batch.example_plate():
                loc = self.z[0] * u + self.z[1] * (r - g * c)
                pyro.sample("z", dist.Normal(loc, self.z[2].exp()))


class Conjugate(pyro_dg.Method):
    model = ConjugateModel
    guide = ConjugateGuide


def made_up(count):
    rng, d = np.random.default_rng(0), np.arange(count) % DOMAINS
    c = rng.normal(size=count) + d / 2
    r = 0.8 * c + np.array([-1, 1, 0])[d] + rng.normal(size=count) * np.hypot(1, NOISE)
    return pyro_dg.from_arrays(np.c_[c, r].astype(np.float32), np.arange(count) % 2, d.astype(str))


def exact(experiment):
    """The guide's parameters at the true posterior, and the log evidence for each example."""
    train = experiment.splits.train
    c, r = experiment.feed(train).batch(np.arange(len(train))[None]).x[0].double().unbind(-1)
    design, spread = torch.cat([c[:, None], torch.eye(DOMAINS)[train.d]], 1), 1 + NOISE**2
    precision = torch.eye(1 + DOMAINS) + design.T @ design / spread
    mean, of_u = torch.linalg.solve(precision, design.T @ r / spread), precision.diagonal()[1:]
    sd = precision.inverse()[0, 0].sqrt()
    state = {
        "g": torch.stack([mean[0], sd.log()]),
        "u": torch.stack([mean[1:], -sd * precision[0, 1:] / of_u, -of_u.log() / 2], 1),
        "z": torch.tensor([NOISE**2 / spread, 1 / spread, np.log(NOISE**2 / spread) / 2]),
    }
    marginal = dist.MultivariateNormal(0 * r, design @ design.T + spread * torch.eye(len(r)))
    return state, marginal.log_prob(r).item() / len(r)


def bound(experiment, epochs):
    """Minus the mean loss, and its standard error."""
    loss, programs = experiment.objective().loss, experiment.weighted()
    with torch.no_grad(), pyro.get_param_store().scope(), pyro.validation_enabled(False):
        torch.manual_seed(0)
        means = [
            np.mean([loss(*programs, batch) for batch in experiment.batches(epoch)])
            for epoch in range(epochs)
        ]
    return -np.mean(means), np.std(means) / epochs**0.5


def main(count=64, steps=1200):
    data = made_up(count)
    shared = {"val_fraction": 0, "learning_rate": 0.05, "weight_decay": 0, "warmup_epochs": 0}
    truth, evidence = exact(pyro_dg.prepare(Conjugate, data, **shared))

    def row(name, batch_size, state, nats):
        figures = state["g"][0], state["g"][1].exp(), state["u"][:, 2].exp().mean()
        cells = [f"{figure:.3f}" for figure in (*figures, state["z"][2].exp())]
        print("|", " | ".join([name, str(batch_size), *cells, nats]), "|", flush=True)

    print("| Objective | Batch | Mean of g | SD of g | SD of u | SD of z | Bound |")
    row("exact", "", truth, f"{evidence:.3f}")
    for name, own in OBJECTIVES.items():
        for size in (16, count):
            settings = shared | own | {"batch_size": size, "epochs": steps * size // count}
            with tempfile.TemporaryDirectory() as folder:
                state = pyro_dg.train(Conjugate, data, out=folder, **settings).guide.state_dict()
            experiment = pyro_dg.prepare(Conjugate, data, **settings)
            experiment.guide.load_state_dict(state)
            row(name, size, state, "{:.3f} ± {:.3f}".format(*bound(experiment, 2 * size)))

    print("\nWith q(z) set to the prior:")
    for particles in (1, 4, 16, 64):
        settings = shared | {"objective": "iwae", "particles": particles, "batch_size": count}
        experiment = pyro_dg.prepare(Conjugate, data, kl="sampled", **settings)
        experiment.guide.load_state_dict(truth | {"z": torch.tensor([1.0, 0, 0])})
        print(particles, "particles: {:.3f} ± {:.3f}".format(*bound(experiment, 30)))


if __name__ == "__main__":
    main()
