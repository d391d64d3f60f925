"""HDUVA and its variants."""

from dataclasses import replace
from typing import Any, ClassVar

from pyro_dg.guides.base import Guide
from pyro_dg.guides.hierarchical import HierarchicalGuide
from pyro_dg.guides.ladder import LadderGuide
from pyro_dg.kinds.recipe import Inputs, Preset
from pyro_dg.models.hduva import HDUVAModel, HDUVASettings
from pyro_dg.zoo.contrastive import ContrastiveSettings, default_contrast, paper_contrast
from pyro_dg.zoo.method import ANY_OUTCOME, CLASSES, Needs, Phase, Weight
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
        return Needs(
            labels=False,
            two_domains=self.mmd,
            rows_by_domain=self.share_topic or self.mmd,
            pools_unknown_domains=True,
            outcomes=ANY_OUTCOME,
        )

    @classmethod
    def default_preset(cls, inputs: Inputs) -> Preset:
        return {"selection": "elbo"} | super().default_preset(inputs)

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


class HDUVACTR(HDUVA, ContrastiveSettings):
    """HDUVA whose class encoder starts from MatchDG's contrastive phase."""

    def needs(self) -> Needs:
        return replace(super().needs(), two_domains=True, outcomes=CLASSES)

    def phases(self, model: Any, guide: Any) -> list[Phase]:
        return [self.contrastive_phase(guide.class_encoder), *super().phases(model, guide)]

    @classmethod
    def default_preset(cls, inputs: Inputs) -> Preset:
        return default_contrast(super().default_preset(inputs))

    @classmethod
    def paper_preset(cls, inputs: Inputs) -> Preset:
        return paper_contrast(super().paper_preset(inputs))
