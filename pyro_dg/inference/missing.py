"""Labels and domains that are known for some examples only."""

import math
from typing import Any, ClassVar

import pyro
import pyro.distributions as dist
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.distributions import constraints

from pyro_dg.datasets.examples import UNKNOWN
from pyro_dg.datasets.feeding.batches import is_known


def observe_known(name: str, distribution: dist.TorchDistribution, value: Tensor) -> None:
    """Observe a label or domain where it is known. The other examples add nothing."""
    with pyro.poutine.mask(mask=(known := is_known(value))):  # type: ignore[call-overload]
        pyro.sample(name, distribution, obs=value.where(known, 0))


class SummedOut(dist.TorchDistribution):
    """p(z | k) where k is known, and the sum over k of p(k) p(z | k) where it is not.

    `components` is p(z | k) for every k, and `log_prior` is log p(k).
    """

    arg_constraints: ClassVar = {}
    support = constraints.real_vector

    def __init__(self, components: dist.Independent, log_prior: Tensor, k: Tensor):
        self.components = components
        certain = F.one_hot(k.clamp(min=0), len(log_prior)).to(log_prior.dtype).log()
        self.log_weights = torch.where((k == UNKNOWN).unsqueeze(-1), log_prior, certain)
        super().__init__(k.shape, components.event_shape)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        k = dist.Categorical(logits=self.log_weights).sample(sample_shape)
        normal = self.components.base_dist
        return dist.Normal(normal.loc[k], normal.scale[k]).sample()

    def log_prob(self, value: Tensor) -> Tensor:
        return sum_out(self.log_weights, _log_densities(value, self.components.base_dist))


def _log_densities(z: Tensor, normals: dist.Normal) -> Tensor:
    """Of each z [..., dim] under each of the `normals` [k, dim], as [..., k].

    The squares are multiplied out, which spares a tensor [..., k, dim]. Their terms then cancel,
    so this needs double precision.
    """
    wide, loc, scale = z.double(), normals.loc.double(), normals.scale.double()
    precision = scale**-2
    constants = (loc**2 * precision / 2 + scale.log() + math.log(2 * math.pi) / 2).sum(-1)
    return (wide @ (loc * precision).T - wide**2 / 2 @ precision.T - constants).to(z.dtype)


def torch_funsor() -> Any:
    # Imported late: it takes a second, and most models on fully labelled data never need it.
    import funsor.sum_product

    if funsor.get_backend() != "torch":
        funsor.set_backend("torch")
    return funsor


def sum_out(*log_factors: Tensor) -> Tensor:
    """Multiply factors that are given as logs, and sum their last dimension out exactly."""
    funsor = torch_funsor()
    tables = torch.broadcast_tensors(*log_factors)
    *plates, values = tables[0].shape
    factors = [funsor.Tensor(table.reshape(-1, values))["example", "k"] for table in tables]
    total = funsor.sum_product.sum_product(
        funsor.ops.logaddexp, funsor.ops.add, factors, eliminate=frozenset({"k"})
    )
    return total.data.reshape(plates)
