"""Discrete latents of each example, which the model marks and the guide leaves out.

Their guide is their exact posterior, given every other site. So each site keeps a term of its own,
its mean under that posterior, and the terms add up to the loss with the latents summed out.
"""

from collections.abc import Mapping
from typing import Any

from pyro import poutine
from torch import Tensor

from pyro_dg.inference.missing import torch_funsor
from pyro_dg.inference.weights import Program


def enumerated(model: Program) -> Program:
    """Each marked site takes all of its values, along a dimension to the left of the plates."""
    return poutine.enum(model, first_available_dim=-3)


def is_summed_out(site: Any) -> bool:
    return site["infer"].get("enumerate") == "parallel" and not site["is_observed"]


def sites_in_the_sum(sites: Mapping[str, Any]) -> dict[str, Any]:
    """Those of an enumerated model's sites that are summed out, or depend on one that is."""
    return {
        name: site
        for name, site in sites.items()
        if len(site["fn"].batch_shape) > 2 or site["value"].dim() - site["fn"].event_dim > 2
    }


class DiscretePosterior:
    """From the `sites_in_the_sum`, and the log density of each, as [values..., domain, batch]."""

    def __init__(self, sites: Mapping[str, Any], log_densities: Mapping[str, Tensor]):
        funsor, self.sites = torch_funsor(), sites
        self.latents = {
            name: site["infer"]["_enumerate_dim"]
            for name, site in sites.items()
            if is_summed_out(site)
        }
        self.dims = {str(dim): dim for dim in (-1, -2, *self.latents.values())}
        # Thousands of nats differ by a few, which single precision would blur.
        self.log_densities = {name: table.double() for name, table in log_densities.items()}
        self.dtype = next(iter(log_densities.values())).dtype
        names = {dim: name for name, dim in self.dims.items()}
        self.factors = [
            funsor.to_funsor(table, funsor.Real, names) for table in self.log_densities.values()
        ]
        self.log_evidence = self._summed(set())

    def responsibilities(self) -> dict[str, Tensor]:
        """The probability of each value of each latent, as [domain, batch, values]."""
        return {
            name: self._marginal({dim}).exp().flatten(0, -3).movedim(0, -1).to(self.dtype)
            for name, dim in self.latents.items()
        }

    def modes(self) -> dict[str, Tensor]:
        """The most probable value of each latent."""
        return {
            name: self.sites[name]["value"].flatten(0, -self.latents[name] - 1)[p.argmax(-1)]
            for name, p in self.responsibilities().items()
        }

    def terms(self) -> dict[str, Tensor]:
        """Minus each site's mean log density; for a discrete latent, its KL."""
        nats = {name: -self.mean(table) for name, table in self.log_densities.items()}
        *earlier, last = self.latents
        for name in earlier:
            nats[name] = nats[name] + self.mean(self._marginal({self.latents[name]}))
        # What is left is the last one's KL, and what the latents tell of each other.
        nats[last] = -self.log_evidence - sum(n for name, n in nats.items() if name != last)
        return {name: each.to(self.dtype) for name, each in nats.items()}

    def mean(self, table: Tensor) -> Tensor:
        """Of a `table` [values..., domain, batch], as [domain, batch]."""
        own = {dim for dim in range(-table.dim(), -2) if table.shape[dim] > 1}
        p = self._marginal(own).exp()
        weighted = p * table.where(p > 0, 0)
        return weighted.reshape(-1, *weighted.shape[-2:]).sum(0)

    def _marginal(self, dims: set[int]) -> Tensor:
        return self._summed(dims) - self.log_evidence

    def _summed(self, kept: set[int]) -> Tensor:
        funsor, others = torch_funsor(), frozenset(map(str, {*self.latents.values()} - kept))
        total = funsor.sum_product.sum_product(
            funsor.ops.logaddexp, funsor.ops.add, self.factors, eliminate=others
        )
        table = funsor.to_data(total, self.dims)
        return table[(None,) * (2 + bool(kept) - table.dim())]
