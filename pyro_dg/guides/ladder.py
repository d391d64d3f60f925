"""LHDUVA's guide (Appendix B, Algorithm 2)."""

import pyro
import pyro.distributions as dist
from torch import Tensor

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.guides.hierarchical import HierarchicalGuide
from pyro_dg.inference.relocation import location_and_scale, relocated


class LadderGuide(HierarchicalGuide):
    """Up from x to a first z_d and on to s; then down, merging q(z_d | x) with p(z_d | s)."""

    def sample_domain(self, batch: Batch, features: dict[str, Tensor]) -> None:
        upward = self.q_z_d(features["z_d"])
        # Not a site: its entropy would count with nothing against it, and break the bound.
        first_z_d = upward.rsample() if self.training else location_and_scale(upward)[0]
        s = self.sample_topic(batch, self.q_s(first_z_d))
        with batch.example_plate():
            pyro.sample("z_d", merge_by_precision(upward, self.model.domain_prior(s)))

    def domain_inputs(self, width: int) -> tuple[int, int]:
        return self.model.settings.latent_dim, width

    def style_sites(self) -> list[str]:
        return [site for site in super().style_sites() if site != "s"]


def merge_by_precision(
    upward: dist.TorchDistribution, prior: dist.Independent
) -> dist.TorchDistribution:
    """For two Normals, their normalized product. Another family is moved as a Normal would be."""
    loc, scale = location_and_scale(upward)
    precision = scale**-2 + 1 / prior.variance
    merged = (loc / scale**2 + prior.mean / prior.variance) / precision
    return relocated(upward, merged, precision.rsqrt())
