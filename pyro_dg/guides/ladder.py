"""LHDUVA's guide (Appendix B, Algorithm 2)."""

import pyro
import pyro.distributions as dist
from torch import Tensor

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.guides.hierarchical import HierarchicalGuide
from pyro_dg.models.hduva import HDUVAModel
from pyro_dg.nets.heads import DirichletHead, NormalHead


class LadderGuide(HierarchicalGuide):
    """Up from x to a first z_d and on to s; then down, merging q(z_d | x) with p(z_d | s)."""

    def __init__(self, model: HDUVAModel):
        super().__init__(model)
        dim = model.settings.latent_dim
        self.q_z_d = NormalHead(self.style_encoder.out_features, dim)
        self.q_s = DirichletHead(dim, model.settings.topics)

    def sample_domain(self, batch: Batch, features: dict[str, Tensor]) -> None:
        upward = self.q_z_d(features["z_d"])
        # Not a site: its entropy would count with nothing against it, and break the bound.
        first_z_d = upward.rsample() if self.training else upward.mean
        s = self.sample_topic(batch, self.q_s(first_z_d))
        with batch.example_plate():
            pyro.sample("z_d", merge_by_precision(upward, self.model.domain_prior(s)))

    def style_sites(self) -> list[str]:
        return [site for site in super().style_sites() if site != "s"]


def merge_by_precision(first: dist.Independent, second: dist.Independent) -> dist.Independent:
    """The normalized product of two diagonal Normals."""
    precision = 1 / first.variance + 1 / second.variance
    loc = (first.mean / first.variance + second.mean / second.variance) / precision
    return dist.Normal(loc, precision.rsqrt()).to_event(1)
