"""Methods that train `erm`'s networks to withstand a change of domain, without aligning any."""

from dataclasses import replace
from functools import partial
from typing import Any

from pydantic import Field

from pyro_dg.guides.metavib import MetaVIBGuide
from pyro_dg.kinds.recipe import Inputs, Preset
from pyro_dg.models.robust.crossgrad import CrossGradModel, CrossGradSettings
from pyro_dg.models.robust.eisnet import EISNetModel, EISNetSettings
from pyro_dg.models.robust.epi_fcr import EpiFCRModel, EpiFCRSettings
from pyro_dg.models.robust.groupdro import GroupDROModel, GroupDROSettings
from pyro_dg.models.robust.irm import IRMModel
from pyro_dg.models.robust.metavib import MetaVIBModel
from pyro_dg.models.robust.rsc import RSCModel, RSCSettings
from pyro_dg.zoo.baselines import ERM, JiGen
from pyro_dg.zoo.experts import ExpertSampler
from pyro_dg.zoo.method import CLASSES, Needs, Phase, SamplerFactory, Weight


class _ByDomain(ERM):
    def needs(self) -> Needs:
        return replace(super().needs(), rows_by_domain=True, two_domains=True)


class IRM(_ByDomain):
    """Keeps to features on which one predictor is the best for every domain."""

    model = IRMModel

    gamma_irm: Weight = 10.0
    """Weight of the penalty, site irm."""
    lead_in_share: float = Field(0.25, ge=0, lt=1)
    """Share of the epochs that go to a first phase, in which that weight is at most 1."""

    def weights(self) -> dict[str, float]:
        return {"irm": self.gamma_irm}

    def phases(self, model: Any, guide: Any) -> list[Phase]:
        (main,) = super().phases(model, guide)
        mild = {**main.weights, "irm": min(self.gamma_irm, 1.0)}
        lead_in = replace(main, name="lead-in", weights=mild, share_of_epochs=self.lead_in_share)
        rest = replace(main, share_of_epochs=1 - self.lead_in_share)
        return [lead_in, rest] if self.lead_in_share else [main]

    @classmethod
    def default_preset(cls, inputs: Inputs) -> Preset:
        # At the full weight, a convolutional encoder does not fit its sources in the steps it has.
        mild = {"gamma_irm": 1.0} if inputs.kind in ("image", "signal") else {}
        return super().default_preset(inputs) | mild


class GroupDRO(_ByDomain, GroupDROSettings):
    """Gives more weight to the domains on which it does worst."""

    model = GroupDROModel


class RSC(ERM, RSCSettings):
    """Mutes the features that the classifier leans on most, so that it learns others too."""

    model = RSCModel

    def needs(self) -> Needs:
        return replace(super().needs(), outcomes=CLASSES)


class CrossGrad(ERM, CrossGradSettings):
    """Also trains on inputs that are moved towards another domain."""

    model = CrossGradModel

    moved_share: float = Field(0.5, ge=0, le=1)
    """Weight of the moved inputs, sites y_moved and d_moved. Sites y and d get the rest."""

    def weights(self) -> dict[str, float]:
        moved, rest = self.moved_share, 1 - self.moved_share
        return {"y": rest, "d": rest, "y_moved": moved, "d_moved": moved}

    def needs(self) -> Needs:
        return replace(super().needs(), two_domains=True)


class EpiFCR(_ByDomain, EpiFCRSettings):
    """Trains the encoder and the classifier with partners that know only another domain."""

    model = EpiFCRModel

    gamma_f: Weight = 0.7
    """Weight of the encoder's work for another domain's classifier, site epi_f."""
    gamma_c: Weight = 0.02
    """Weight of the classifier's work on another domain's encoder, site epi_c."""
    gamma_r: Weight = 0.1
    """Weight of the encoder's work for a random classifier, site epi_r."""

    def weights(self) -> dict[str, float]:
        return {"epi_f": self.gamma_f, "epi_c": self.gamma_c, "epi_r": self.gamma_r}

    def needs(self) -> Needs:
        return replace(super().needs(), outcomes=CLASSES)

    def sampler(self) -> SamplerFactory:
        return partial(ExpertSampler, experts=self.experts)


class MetaVIB(_ByDomain):
    """A bottleneck whose prior and classifier are inferred from the other domains."""

    model = MetaVIBModel
    guide = MetaVIBGuide

    beta_z: Weight = 0.001
    """Weight of the bottleneck: the KL of site z."""
    beta_psi: Weight = 0.0
    """Weight of the KL of the classifier's weights, site psi. The paper has none."""

    def weights(self) -> dict[str, float]:
        return {"z": self.beta_z, "psi": self.beta_psi}

    def needs(self) -> Needs:
        return replace(super().needs(), outcomes=CLASSES)


class EISNet(JiGen, EISNetSettings):
    """JiGen with a triplet loss against a memory of hard negatives; images only."""

    model = EISNetModel

    gamma_triplet: Weight = 0.5
    """Weight of the triplet loss, site triplet."""

    def weights(self) -> dict[str, float]:
        return super().weights() | {"triplet": self.gamma_triplet}
