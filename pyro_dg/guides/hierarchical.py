"""HDUVA's own guide (Eq. 3.4)."""

import pyro
import pyro.distributions as dist
from torch import Tensor, nn

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.errors import InputError
from pyro_dg.guides.base import Guide
from pyro_dg.inference.relocation import is_normal
from pyro_dg.kinds.networks import StyleEncoder
from pyro_dg.models.hduva import HDUVAModel
from pyro_dg.nets.distributions import Dirichlet
from pyro_dg.nets.heads import DirichletHead, NormalHead


class HierarchicalGuide(Guide):
    """q(z_y | x) q(s | x) q(z_d | s, x) q(z_x | x).

    To change one site's posterior, subclass this and `swap` that site's head.
    """

    model: HDUVAModel

    def __init__(self, model: HDUVAModel):
        super().__init__(model)
        settings, dim = model.settings, model.settings.latent_dim
        self.class_encoder = model.new_class_encoder()
        self.style_encoder = StyleEncoder(model.problem.x_shape, settings, self.style_sites())
        width = self.style_encoder.out_features
        self.q_z_y: nn.Module = NormalHead(self.class_encoder.out_features, dim)
        into_s, into_z_d = self.domain_inputs(width)
        self.q_s: nn.Module = DirichletHead(into_s, settings.topics)
        self.q_z_d: nn.Module = NormalHead(into_z_d, dim)
        self.q_z_x: nn.Module | None = NormalHead(width, dim) if settings.use_z_x else None

    def forward(self, batch: Batch) -> None:
        pyro.module("guide", self)
        with batch.domain_plate():
            # z_y comes first, so that predicting a label can stop here.
            with batch.example_plate():
                pyro.sample("z_y", self.q_z_y(self.class_encoder(batch.x_aug)))
            features = self.style_encoder(batch.x)
            self.sample_domain(batch, features)
            if self.q_z_x is not None:
                with batch.example_plate():
                    pyro.sample("z_x", self.q_z_x(features["z_x"]))

    def sample_domain(self, batch: Batch, features: dict[str, Tensor]) -> None:
        s = self.sample_topic(batch, self.q_s(features["s"]))
        with batch.example_plate():
            pyro.sample("z_d", self.q_z_d(features["z_d"], s))

    def sample_topic(self, batch: Batch, q_s: dist.TorchDistribution) -> Tensor:
        if self.model.shares_topic(batch):
            q_s = self.pool_topic(q_s)
        with self.model.topic_plate(batch):
            return pyro.sample("s", q_s)

    def pool_topic(self, q_s: dist.TorchDistribution) -> dist.TorchDistribution:
        """One posterior for each domain's row, from those of its examples (Eq. C.7)."""
        if isinstance(q_s, dist.TransformedDistribution) and is_normal(base := q_s.base_dist):
            loc, scale = (part.mean(-2, keepdim=True) for part in (base.mean, base.stddev))
            return dist.TransformedDistribution(dist.Normal(loc, scale).to_event(1), q_s.transforms)
        if not isinstance(q_s, dist.Dirichlet):
            raise InputError(
                f"Site 's' is shared by a domain's examples, but {type(self).__name__} cannot "
                f"pool their {type(q_s).__name__}s. Override pool_topic, or set share_topic=false."
            )
        return Dirichlet(q_s.concentration.mean(-2, keepdim=True))

    def domain_inputs(self, width: int) -> tuple[int, int]:
        """How many numbers `sample_domain` gives to `q_s` and to `q_z_d`."""
        return width, width + self.model.settings.topics

    def style_sites(self) -> list[str]:
        """The sites that are inferred from features of the clean input."""
        return ["s", "z_d", "z_x"] if self.model.settings.use_z_x else ["s", "z_d"]
