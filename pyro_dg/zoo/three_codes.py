"""What HDUVA and DIVA share: codes z_y, z_d and z_x, each with a beta, and a class weight."""

from pyro_dg.kinds.recipe import Inputs, Preset
from pyro_dg.zoo.method import AutoencoderMethod, Weight, default_recipe, paper_recipe


class ThreeCodes(AutoencoderMethod):
    gamma_y: Weight = 1e4
    """Weight of the class term, site y."""
    beta_y: Weight = 40.0
    """Weight of the KL of z_y."""
    beta_d: Weight = 20.0
    """Weight of the KL of z_d."""
    beta_x: Weight = 100.0
    """Weight of the KL of z_x."""

    def weights(self) -> dict[str, float]:
        return {"y": self.gamma_y, "z_y": self.beta_y, "z_d": self.beta_d, "z_x": self.beta_x}

    @classmethod
    def default_preset(cls, inputs: Inputs) -> Preset:
        return super().default_preset(inputs) | default_recipe(inputs).three_codes

    @classmethod
    def paper_preset(cls, inputs: Inputs) -> Preset:
        return super().paper_preset(inputs) | paper_recipe(inputs).three_codes
