"""Taking the score of the guide's density out of a gradient, which leaves its mean as it is.

For the ELBO, that is sticking the landing (Roeder et al., 2017). For the importance-weighted bound,
it is the doubly reparameterized gradient (Tucker et al., 2019). At the true posterior, neither has
any variance.
"""

from collections.abc import Mapping
from typing import Any

import torch
from pyro.distributions.util import scale_and_mask, sum_rightmost
from torch import Tensor


def score(site: Any) -> Tensor:
    """Its gradient is the score: that of the log density, with the draw held still."""
    return _as_in_the_loss(site, site["fn"].log_prob(site["value"].detach()))


def pull(site: Any, draw: Tensor, slope: Tensor) -> Tensor:
    """Its gradient is that which `slope` at the draw passes on to the parameters."""
    return _as_in_the_loss(site, sum_rightmost(slope * draw, site["fn"].event_dim))


def slopes(total: Tensor, draws: list[Tensor]) -> tuple[Tensor, ...]:
    """The gradient at each draw, also through the latents that are inferred from it."""
    if not (draws and total.requires_grad):
        return tuple(map(torch.zeros_like, draws))
    return torch.autograd.grad(total, draws, retain_graph=True, materialize_grads=True)


def control_variate(parts: Mapping[str, Tensor], draws: Mapping[str, Tensor]) -> Tensor | float:
    """Zero, with the gradient of the sites' `parts`. `draws` are in the guide's order.

    A part must not reach the parameters through an earlier draw: that way belongs to the path.
    Detaching a site's distribution, as is usual, would leave that noise in a hierarchical guide.
    """
    total: Tensor | None = None
    for name, draw in reversed(list(draws.items())):
        if total is not None:
            total = total - (slopes(total, [draw])[0] * draw).sum()
        if name in parts:
            total = parts[name].sum() + (0 if total is None else total)
    return 0.0 if total is None else total - total.detach()


def _as_in_the_loss(site: Any, nats: Tensor) -> Tensor:
    return scale_and_mask(nats, site["scale"], site["mask"])
