"""Fitting a researcher's own guide, or running MCMC, from the amortized guide's answer."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pyro
import torch
from pyro import poutine
from pyro.infer import MCMC, SVI, Trace_ELBO
from pyro.infer.mcmc.mcmc_kernel import MCMCKernel
from torch import Tensor, nn
from torch.distributions import biject_to

from pyro_dg.devices import seeded
from pyro_dg.errors import InputError, listed
from pyro_dg.guides.amortized import AmortizedGuide
from pyro_dg.models.new_domain import DomainBatch, NewDomainModel, Posterior
from pyro_dg.usercode import blaming, load_object

GuideLike = Any
"""What makes a guide or an MCMC kernel of a `NewDomainModel`, such as `NewDomainGuide`, an
autoguide or `NUTS`; "FILE.py:Class" for one; or a file of weights for `AmortizedGuide`."""

STEPS = 400
FIRST_RATE, LAST_RATE = 0.05, 0.005
DRAWS = 200
MCMC_WARMUP = MCMC_DRAWS = 60
_LATENTS = ("b", "c", "pi")


def names_weights(guide: GuideLike) -> bool:
    return isinstance(guide, str | Path) and str(guide).endswith(".safetensors")


def resolved(guide: GuideLike | None) -> Callable[[NewDomainModel], Any]:
    if guide is None:
        return AmortizedGuide
    if names_weights(guide):
        return partial(AmortizedGuide, weights=guide)
    if isinstance(guide, nn.Module | MCMCKernel):
        raise InputError(
            f"Each domain has a model of its own, and so needs a guide of its own. Give the class "
            f"{type(guide).__name__}, or a function that makes one from the model."
        )
    return load_object(guide) if isinstance(guide, str) else guide


def fitted_posterior(make: GuideLike, model: NewDomainModel, batch: DomainBatch) -> Posterior:
    """The moments of its draws: predicting needs no more."""
    with (
        pyro.get_param_store().scope(),
        seeded(torch.device("cpu"), 0),
        torch.enable_grad(),
        blaming("The guide of the new domain failed", make),
    ):
        guide = make(model)
        draw = _by_mcmc if isinstance(guide, MCMCKernel) else _by_svi
        b, c, pi = (draws.detach().double() for draws in draw(guide, model, batch))
    if not all(draws.isfinite().all() for draws in (b, c, pi)):
        raise InputError("The guide of the new domain diverged. Bound its scales.")
    return _moments(b, c, pi)


def _by_svi(guide: Any, model: NewDomainModel, batch: DomainBatch) -> list[Tensor]:
    with model.starting():  # an autoguide takes its first values from a trace of the model
        sites = poutine.trace(guide).get_trace(batch).nodes
    if lacking := [name for name in _LATENTS if name not in sites]:
        raise InputError(
            f"The guide of the new domain lacks the sites {listed(lacking)}. Sample each of "
            f"{listed(_LATENTS)} inside batch.domain_plate()."
        )
    decay = (LAST_RATE / FIRST_RATE) ** (1 / STEPS)
    optimizer = pyro.optim.ClippedAdam({"lr": FIRST_RATE, "lrd": decay, "clip_norm": 1e6})
    svi = SVI(model, guide, optimizer, Trace_ELBO(max_plate_nesting=2))
    for step in range(STEPS if pyro.get_param_store().keys() else 0):
        with pyro.validation_enabled(step == 0):
            svi.step(batch)
    traces = [poutine.trace(guide).get_trace(batch).nodes for _ in range(DRAWS)]
    return [torch.stack([trace[name]["value"] for trace in traces]) for name in _LATENTS]


def _by_mcmc(kernel: MCMCKernel, model: NewDomainModel, batch: DomainBatch) -> list[Tensor]:
    with model.starting():
        sites: Any = poutine.trace(model).get_trace(batch).nodes
    start = {n: biject_to(sites[n]["fn"].support).inv(sites[n]["value"]) for n in _LATENTS}
    mcmc = MCMC(kernel, MCMC_DRAWS, MCMC_WARMUP, initial_params=start, disable_progbar=True)
    mcmc.run(batch)
    return [mcmc.get_samples()[name] for name in _LATENTS]


def _moments(b: Tensor, c: Tensor, pi: Tensor) -> Posterior:
    b_variance, centred = b.var(0, correction=0) + 1e-12, (b - b.mean(0)).unsqueeze(-2)
    slope = ((c - c.mean(0)) * centred).mean(0) / b_variance.unsqueeze(-2)
    c_variance = c.var(0, correction=0) - slope.square() * b_variance.unsqueeze(-2)
    shares = pi.mean(0) + 1e-9
    count = (shares * (1 - shares)).sum() / (pi.var(0, correction=0).sum() + 1e-9) - 1
    alpha = count.clamp(min=1e-3) * shares
    return Posterior(b.mean(0), b_variance, c.mean(0), c_variance.clamp(min=1e-12), slope, alpha)
