"""The new domain's model in Pyro itself: for a researcher's own guide, and to show its sites."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyro
import torch
from pyro import poutine
from pyro.infer import SVI, Trace_ELBO

from pyro_dg.devices import seeded
from pyro_dg.errors import InputError, listed
from pyro_dg.guides.new_domain import NewDomainGuide
from pyro_dg.models.new_domain import DomainBatch, NewDomainModel
from pyro_dg.newdomain.adaptation.posterior import Observed, Posterior
from pyro_dg.usercode import blaming, load_object

GuideMaker = Callable[[NewDomainModel], Any]
"""From the model to a guide: a class like `NewDomainGuide`, or one of Pyro's autoguides."""

STEPS = 400
FIRST_RATE, LAST_RATE = 0.1, 0.01
DRAWS = 200
_LATENTS = ("b", "c", "pi")


def as_batch(observed: Observed) -> DomainBatch:
    columns = (observed.e, observed.log_ratios.T, observed.y, observed.weights)
    return DomainBatch(*(torch.tensor(column)[None] for column in columns))


def as_guide(model: NewDomainModel, posterior: Posterior) -> NewDomainGuide:
    guide = NewDomainGuide(model)
    values = {
        "b_loc": posterior.b,
        "b_log_scale": np.log(posterior.b_variance) / 2,
        "c_loc": posterior.c,
        "c_log_scale": np.log(posterior.c_variance) / 2,
        "c_slope": posterior.c_slope,
        "log_alpha": np.log(posterior.alpha),
    }
    guide.load_state_dict({name: torch.tensor(v)[None, None] for name, v in values.items()})
    return guide


def by_svi(maker: GuideMaker | str, observed: Observed) -> Posterior:
    """Fit a guide by SVI, and keep the moments of its draws: predicting needs no more."""
    make: Any = load_object(maker) if isinstance(maker, str) else maker
    model, batch = NewDomainModel(observed.prior), as_batch(observed)
    decay = (LAST_RATE / FIRST_RATE) ** (1 / STEPS)
    with (
        pyro.get_param_store().scope(),
        seeded(torch.device("cpu"), 0),
        torch.enable_grad(),
        blaming("The guide of the new domain failed", make),
    ):
        guide = make(model)
        sites = poutine.trace(guide).get_trace(batch).nodes
        if lacking := [name for name in _LATENTS if name not in sites]:
            raise InputError(
                f"The guide of the new domain lacks the sites {listed(lacking)}. Sample each of "
                f"{listed(_LATENTS)} inside batch.domain_plate()."
            )
        optimizer = pyro.optim.ClippedAdam({"lr": FIRST_RATE, "lrd": decay, "clip_norm": 1e6})
        svi = SVI(model, guide, optimizer, Trace_ELBO(max_plate_nesting=2))
        for step in range(STEPS):
            with pyro.validation_enabled(step == 0):
                svi.step(batch)
        traces = [poutine.trace(guide).get_trace(batch).nodes for _ in range(DRAWS)]
    b, c, pi = (torch.stack([t[n]["value"][0, 0] for t in traces]).detach() for n in _LATENTS)
    if not all(draws.isfinite().all() for draws in (b, c, pi)):
        raise InputError("The guide of the new domain diverged. Bound its scales.")
    return _moments(b.double().numpy(), c.double().numpy(), pi.double().numpy())


def _moments(b: np.ndarray, c: np.ndarray, pi: np.ndarray) -> Posterior:
    b_variance = b.var(0) + 1e-12
    slope = ((c - c.mean(0)) * (b - b.mean(0))[:, None]).mean(0) / b_variance
    c_variance = np.maximum(c.var(0) - slope**2 * b_variance, 1e-12)
    shares = pi.mean(0) + 1e-9
    count = max((shares * (1 - shares)).sum() / (pi.var(0).sum() + 1e-9) - 1, 1e-3)
    return Posterior(b.mean(0), b_variance, c.mean(0), c_variance, slope, count * shares)
