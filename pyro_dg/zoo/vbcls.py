"""VBCLS."""

import math

from pyro_dg.guides.vbcls import LabelPriorGuide
from pyro_dg.kinds.recipe import Inputs, Preset
from pyro_dg.models.vbcls import VBCLSModel, VBCLSSettings
from pyro_dg.zoo.method import AutoencoderMethod, Needs, Weight, default_recipe, paper_recipe


class VBCLS(AutoencoderMethod, VBCLSSettings):
    """Conditional VAE that aligns classes across domains and corrects for label shift."""

    model = VBCLSModel
    guide = LabelPriorGuide

    alpha: Weight = 0.5
    """Weight of the reconstruction L2, site x."""
    beta: Weight = 1.0
    """Weight of the classifier's cross-entropy CE2, site y."""
    theta: Weight = 0.1
    """Weight of L_y_hat."""

    def weights(self) -> dict[str, float]:
        weights = {"x": self.alpha, "y": self.beta}
        return weights | {"L_y_hat": self.theta} if self.label_consistency else weights

    def needs(self) -> Needs:
        return Needs(domains=True)

    @classmethod
    def default_preset(cls, inputs: Inputs) -> Preset:
        return super().default_preset(inputs) | default_recipe(inputs).vbcls

    @classmethod
    def paper_preset(cls, inputs: Inputs) -> Preset:
        """Section 4.1. Where the paper fine-tunes, its new layers learn ten times as fast."""
        return super().paper_preset(inputs) | {
            "pixel_likelihood": "normal",
            "log_scale": -math.log(2) / 2,  # makes -log p the squared error, up to a constant
            "label_smoothing": 0.1,
            "optimizer": "sgd",
            **paper_recipe(inputs).vbcls,
            "backbone_lr_factor": 0.1,
            "weight_decay": 5e-4,
            "schedule": "step",
            "batch_size": 128,
            "epochs": 30,
            "patience": None,
            "warmup_epochs": 0,
            "selection": "last",
        }
