"""`compare` on two toys whose posteriors are known: a correlated and a bimodal one.

python -m benchmarks.posteriors [--twins 3]
"""

import math
import tempfile

import click
import numpy as np
import pyro
import pyro.distributions as dist
import torch

import pyro_dg
from guides.low_rank import LowRankHead
from guides.mixture import MixtureHead

NOISE = 0.25


class SumModel(pyro_dg.Model):
    """z ~ N(0, I) in two dimensions, and x sees only their sum. The class is beside the point."""

    classifies_from = ("z",)

    def __init__(self, problem, settings):
        super().__init__(problem, settings)
        self.classifier = pyro_dg.Classifier(2, 2)

    def forward(self, batch):
        pyro.module("model", self)
        with batch.domain_plate(), batch.example_plate():
            z = pyro.sample("z", dist.Normal(batch.x.new_zeros(2), 1.0).to_event(1))
            pyro.sample("x", dist.Normal(self.mean(z), NOISE).to_event(1), obs=batch.x)
            pyro_dg.observe_known("y", self.classifier(z), batch.y)

    def mean(self, z):
        return z.sum(-1, keepdim=True)

    def logits(self, batch, latents):
        return self.classifier(latents["z"]).logits


class SignlessModel(SumModel):
    """x sees the size of z's first dimension, but not its sign."""

    def mean(self, z):
        return z[..., :1].abs() - 2


class Diagonal(pyro_dg.Guide):
    def __init__(self, model):
        super().__init__(model)
        self.q_z = pyro_dg.NormalHead(1, 2)

    def forward(self, batch):
        pyro.module("guide", self)
        with batch.domain_plate(), batch.example_plate():
            pyro.sample("z", self.q_z(batch.x))


def with_head(name, head):
    def __init__(self, model):
        Diagonal.__init__(self, model)
        self.swap("z", head)

    return type(name, (Diagonal,), {"__init__": __init__})


def twin(number):
    """The diagonal guide from other first weights."""

    def head(*sizes):
        torch.randn(100 * number)
        return pyro_dg.NormalHead(*sizes)

    return with_head("Twin", head)


LowRank, Mixture = with_head("LowRank", LowRankHead), with_head("Mixture", MixtureHead)


class Correlated(pyro_dg.Method):
    model = SumModel
    guide = Diagonal


class Bimodal(Correlated):
    model = SignlessModel


COST_OF_A_DIAGONAL = math.log(1 + NOISE**-2) - math.log(1 + 2 * NOISE**-2) / 2
"""The KL from the best diagonal Normal to the correlated posterior."""


def toy_run(method, out, count=320):
    """The run and its data. Nothing that the bound depends on is trained."""
    x = np.random.default_rng(0).uniform(-1, 1, size=(count, 1))
    data = pyro_dg.from_arrays(x, np.arange(count) % 2, np.arange(count) % 3)
    return pyro_dg.train(method, data, epochs=1, learning_rate=0.1, out=out), data


def log_evidence(run, data):
    """The mean log p(x) of the validation examples, on a grid of z."""
    x = pyro_dg.inspect(run, data).pyro_traces("val")[0].nodes["x"]["value"][0]
    z = torch.cartesian_prod(*[torch.linspace(-6, 6, 241)] * 2)
    log_prior = dist.Normal(0.0, 1.0).log_prob(z).sum(-1).log_softmax(0)
    log_joint = log_prior + dist.Normal(run.model.mean(z).T, NOISE).log_prob(x)
    return log_joint.logsumexp(1).mean().item()


@click.command()
@click.option("--twins", default=3, show_default=True, help="Copies of one guide, on each toy.")
def main(twins):
    for method in (Correlated, Bimodal):
        with tempfile.TemporaryDirectory() as out:
            run, data = toy_run(method, out)
            rivals = [LowRank, Mixture, *map(twin, range(1, twins + 1))]
            guides = pyro_dg.compare(run, rivals, data, steps=500)["guides"]
            evidence = log_evidence(run, data)
        click.echo(f"{method.__name__}: log p(x) is {evidence:.3f}")
        for guide in guides:
            figures = ("elbo", "importance_weighted_bound", "k_hat", "amortization_gap")
            gain = guide["minus_first"] and guide["minus_first"]["elbo"]
            click.echo(f"{guide['name']} {[round(guide[f], 3) for f in figures]} {gain}")
        click.echo(f"{sum(guide['verdict'] == 'tie' for guide in guides[3:])} of {twins} twins tie")


if __name__ == "__main__":
    main()
