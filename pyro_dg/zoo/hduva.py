"""HDUVA and its variants."""

from typing import Any, ClassVar

from pyro_dg.datasets.feeding.sampling import DomainSampler, Sampler
from pyro_dg.guides.base import Guide
from pyro_dg.guides.hierarchical import HierarchicalGuide
from pyro_dg.guides.ladder import LadderGuide
from pyro_dg.models.hduva import HDUVAModel, HDUVASettings
from pyro_dg.zoo.contrastive import ContrastivePretraining
from pyro_dg.zoo.method import Needs, Phase, SamplerFactory, Weight
from pyro_dg.zoo.presets import Inputs, Preset
from pyro_dg.zoo.three_codes import ThreeCodes


class HDUVA(ThreeCodes, HDUVASettings):
    """Hierarchical VAE that infers domains as topics; needs no domain labels."""

    model = HDUVAModel
    guide: ClassVar[type[Guide]] = HierarchicalGuide

    beta_s: Weight = 1.0
    """Weight of the KL of the topic s."""
    gamma_d: Weight = 10.0
    """Weight of the MMD, if there is one."""

    def weights(self) -> dict[str, float]:
        weights = super().weights() | {"s": self.beta_s}
        if not self.use_z_x:
            del weights["z_x"]
        if self.mmd:
            weights["mmd"] = self.gamma_d
        return weights

    def needs(self) -> Needs:
        return Needs(labels=False, domains=self.share_topic or self.mmd, two_domains=self.mmd)

    def sampler(self) -> SamplerFactory:
        return DomainSampler if self.share_topic or self.mmd else Sampler

    @classmethod
    def default_preset(cls, inputs: Inputs) -> Preset:
        return super().default_preset(inputs) | {"selection": "elbo"}

    @classmethod
    def paper_preset(cls, inputs: Inputs) -> Preset:
        ours = {"selection": "elbo", "gamma_y": 1e5, "topic_in_decoder": True}
        return super().paper_preset(inputs) | ours


class HDUVANoZx(HDUVA):
    """HDUVA without the residual latent z_x."""

    use_z_x: bool = False


class LHDUVA(HDUVA):
    """HDUVA's model with a ladder guide."""

    guide = LadderGuide

    @classmethod
    def paper_preset(cls, inputs: Inputs) -> Preset:
        return super().paper_preset(inputs) | {"topic_in_decoder": False}


class WHDUVA(HDUVA):
    """HDUVA with weak domain supervision: a topic per domain batch, and an MMD."""

    share_topic: bool = True
    mmd: bool = True


class HDUVACTR(HDUVA, ContrastivePretraining):
    """HDUVA whose class encoder starts from MatchDG's contrastive phase."""

    def needs(self) -> Needs:
        return Needs(labels=False, domains=super().needs().domains, two_domains=True)

    def phases(self, model: Any, guide: Any) -> list[Phase]:
        return [self.contrastive_phase(guide.class_encoder), *super().phases(model, guide)]
