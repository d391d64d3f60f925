"""DIVA."""

from pyro_dg.guides.diva import DIVAGuide
from pyro_dg.kinds.recipe import Inputs, Preset
from pyro_dg.models.diva import DIVAModel
from pyro_dg.zoo.method import ANY_OUTCOME, Needs, Weight
from pyro_dg.zoo.three_codes import ThreeCodes


class DIVA(ThreeCodes):
    """VAE with separate codes for class, observed domain and the rest."""

    model = DIVAModel
    guide = DIVAGuide

    gamma_d: Weight = 2e3
    """Weight of the domain term, site d."""

    def weights(self) -> dict[str, float]:
        return super().weights() | {"d": self.gamma_d}

    def needs(self) -> Needs:
        return Needs(labels=False, two_domains=True, outcomes=ANY_OUTCOME)

    @classmethod
    def paper_preset(cls, inputs: Inputs) -> Preset:
        return super().paper_preset(inputs) | {"gamma_y": 3500.0}
