"""HDUVA's step through Pyro, and the floor: the same step by hand, on the same networks."""

from dataclasses import replace
from itertools import count

import torch
import torch.nn.functional as F

import pyro_dg
from benchmarks.speed import inputs
from benchmarks.speed.timing import HEADER, compared, print_table, seconds_in_turns
from pyro_dg.training.fit.step import Stepper

LEARNING_RATE = 1e-9
"""The same work at any rate. At a usual one, a repeated batch of noise can drive a loss to NaN."""
EXAMPLES, TURNS = 400, 20


def report(rounds, device):
    rows = (row for case in inputs.SHAPES.items() for row in _rows(*case, rounds, device))
    print_table(HEADER, rows)


def _rows(case, shape, rounds, device):
    experiment, batch = prepare("hduva", shape, device=device)
    steps = {"by hand": hand_written_step, "pyro-dg": pyro_step}
    works = {name: make(experiment, batch) for name, make in steps.items()}
    return compared(case, seconds_in_turns(works, rounds, TURNS))


def prepare(method, shape, **settings):
    """The experiment, and one batch of it."""
    data = inputs.dataset(*inputs.arrays(shape, EXAMPLES))
    experiment = pyro_dg.prepare(
        method, data, test_domains="0", learning_rate=LEARNING_RATE, **settings
    )
    return experiment, next(experiment.batches())


def pyro_step(experiment, batch):
    """What the training loop runs: SVI, seeding, the check of the gradient, each site's term."""
    stepper = Stepper(experiment.phases[-1], experiment.settings.training, experiment.sampled_sites)
    steps = count()
    # A new batch object each time, as in training: it makes its own plates.
    return lambda: stepper.step(replace(batch), (next(steps),))[-1].value


def hand_written_step(experiment, batch):
    parameters = experiment.predictor.parameters()
    rate = experiment.settings.training.learning_rate
    optimizer = torch.optim.AdamW(parameters, rate, weight_decay=0, fused=True)
    torch.distributions.Distribution.set_default_validate_args(False)

    def step():
        loss = hand_written_loss(experiment.model, experiment.guide, batch)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    return step


def hand_written_loss(model, guide, batch):
    """No site, plate or handler. The heads' distributions only hold their parameters."""
    settings, kl = model.settings, torch.distributions.kl_divergence
    q_y = guide.q_z_y(guide.class_encoder(batch.x_aug))
    z_y = q_y.rsample()
    features = guide.style_encoder(batch.x)
    q_s = guide.q_s(features["s"])
    s = q_s.rsample()
    q_d, q_x = guide.q_z_d(features["z_d"], s), guide.q_z_x(features["z_x"])
    z_d, z_x = q_d.rsample(), q_x.rsample()
    codes = [s, z_d, z_y, z_x] if settings.topic_in_decoder else [z_d, z_y, z_x]
    logits = model.classifier.linear(z_y.relu())
    return (
        settings.beta_y * kl(q_y, model.class_prior.given(batch.y))
        + settings.beta_s * kl(q_s, model.topic_prior(batch.d))
        + settings.beta_d * kl(q_d, model.domain_prior(s))
        + settings.beta_x * kl(q_x, model.residual_prior())
        - model.likelihood(*codes).log_prob(batch.x)
        + settings.gamma_y
        * F.cross_entropy(
            logits.mT, batch.y, reduction="none", label_smoothing=settings.label_smoothing
        )
    ).mean()
