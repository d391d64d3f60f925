"""What HDUVA and DIVA share: codes z_y, z_d and z_x, each with a beta, and a class weight."""

from pyro_dg.zoo.method import AutoencoderMethod, Weight
from pyro_dg.zoo.presets import Inputs, Preset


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
        preset = super().default_preset(inputs)
        if inputs.is_vector:
            return preset | {"gamma_y": 1e5, "beta_y": 10.0, "beta_d": 1.0, "beta_x": 3.0}
        preset["self_training"] = 0.95
        if inputs.is_small_image:
            return preset
        return preset | {"gamma_y": 1e5}

    @classmethod
    def paper_preset(cls, inputs: Inputs) -> Preset:
        betas = {"beta_y": 1.0, "beta_d": 1.0, "beta_x": 1.0}
        return super().paper_preset(inputs) | betas
