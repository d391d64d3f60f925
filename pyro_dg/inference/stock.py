"""A weighted model or guide that is right under each of Pyro's own losses.

Most are sums of the sites' terms, so a scale on every site gives the loss for each example. A few
take a log-sum-exp of the terms, which a scale would flatten to the plain ELBO. No message tells a
program which kind runs it, so it looks among its callers.
"""

import traceback
from typing import Any

import torch
from pyro.infer import RenyiELBO, ReweightedWakeSleep, TraceTMC_ELBO
from pyro.poutine.messenger import Messenger

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.errors import InputError
from pyro_dg.inference.domain_latents import is_shared
from pyro_dg.inference.weights import Program, SiteWeights

_WEIGH_THEIR_PARTICLES = (RenyiELBO, ReweightedWakeSleep, TraceTMC_ELBO)


def for_stock_losses(weights: SiteWeights, program: Program) -> Program:
    def weighted(batch: Batch) -> Any:
        callers = (frame.f_locals.get("self") for frame, _ in traceback.walk_stack(None))
        if any(isinstance(caller, _WEIGH_THEIR_PARTICLES) for caller in callers):
            return weights.apply(_RefuseShares()(program), per_example=False)(batch)
        return weights.apply(program)(batch)

    return weighted


class _RefuseShares(Messenger):
    def _pyro_sample(self, msg: Any) -> None:
        if is_shared(msg) and (torch.as_tensor(msg["scale"]) != 1).any():
            raise InputError(
                f"Site {msg['name']!r} is shared with examples outside this batch, so importance "
                "weights that include it give no bound. Use experiment.objective() as the loss; "
                "to weigh the latents of each example, if any, prepare with objective='iwae'."
            )
