"""The parts of the presets that methods share, so that a baseline is tuned like the rest."""

import math
from dataclasses import dataclass
from typing import Any

from pyro_dg.nets.encoders import SMALL_IMAGE

Preset = dict[str, Any]


@dataclass(frozen=True)
class Inputs:
    """All that a preset may depend on. A data set's name is no part of it."""

    shape: tuple[int, ...]
    count: int
    is_fine_tuned: bool = False
    has_unlabelled: bool = False

    @property
    def is_vector(self) -> bool:
        return len(self.shape) == 1

    @property
    def is_small_image(self) -> bool:
        return not self.is_vector and max(self.shape[1:]) <= SMALL_IMAGE

    def epochs_to_see(self, examples: int) -> int:
        """From 10 to 30 epochs; more for data so small that 30 would be only a few steps."""
        most = min(max(30, 15_000 // self.count), 150)
        epochs = min(max(10, math.ceil(examples / self.count)), most)
        return 2 * epochs if self.has_unlabelled else epochs  # they fill only half of a batch


def default_recipe(inputs: Inputs) -> Preset:
    if inputs.is_vector:
        epochs, is_wide = inputs.epochs_to_see(40_000), inputs.shape[0] >= 100
        return {
            "epochs": epochs,
            "batch_size": 128,
            "learning_rate": 4e-3,
            # Decay acts at every step, so a longer run gets less of it.
            "weight_decay": round(min(1.0, 80_000 / (epochs * inputs.count)), 4),
            "dropout": 0.7 if is_wide else 0.2,
            "input_dropout": 0.2 if is_wide else 0.0,
            "label_smoothing": 0.1,
            # Validation accuracy is level long before the rate is down, and picks by chance.
            "selection": "last",
        }
    if inputs.is_fine_tuned:
        return {"epochs": 10, "batch_size": 32, "learning_rate": 2e-3}
    if inputs.is_small_image:
        return {"epochs": inputs.epochs_to_see(48_000), "learning_rate": 4e-3}
    return {"epochs": inputs.epochs_to_see(26_000), "batch_size": 32, "learning_rate": 2e-3}


def paper_recipe(inputs: Inputs) -> Preset:
    """Appendix D of the HDUVA paper."""
    is_malaria_sized = not (inputs.is_vector or inputs.is_small_image or inputs.is_fine_tuned)
    return {
        "backbone": "paper",
        "latent_dim": 64,
        "augment": (),
        "batch_size": 100,
        "learning_rate": 1e-5 if inputs.is_fine_tuned else 1e-4,
        "backbone_lr_factor": 1.0,
        "schedule": "constant",
        "epochs": 1000 if is_malaria_sized else 500,
        "patience": 5 if inputs.is_fine_tuned else 100,
    }
