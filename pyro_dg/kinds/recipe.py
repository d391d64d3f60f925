"""The settings that suit a kind of input. All methods share them, baselines too."""

import math
from dataclasses import dataclass, field
from typing import Any

from pyro_dg.datasets.examples import Shape

Preset = dict[str, Any]


@dataclass(frozen=True)
class Inputs:
    """All that a preset may depend on. A data set's name is no part of it."""

    kind: str = field(kw_only=True)
    """Of the model's inputs: "vector" behind a frozen backbone."""
    outcome: str = field(default="class", kw_only=True)
    shape: Shape
    count: int
    is_fine_tuned: bool = False
    has_unlabelled: bool = False
    is_sound: bool = False
    imbalance: float = 1.0
    """The labelled examples of the average domain, as a multiple of the smallest domain's."""
    stops_early: bool = False
    """Whether the user has set a `patience`, which needs a score for each epoch."""

    def epochs_to_see(self, examples: int, least: int = 10) -> int:
        """From `least` to 30 epochs; more for data so small that 30 would be only a few steps."""
        most = min(max(30, 15_000 // self.count), 150)
        epochs = min(max(least, math.ceil(examples / self.count)), most)
        return 2 * epochs if self.has_unlabelled else epochs  # they fill only half of a batch


@dataclass(frozen=True)
class Recipe:
    """The other parts add to `shared`, each for one family of methods."""

    shared: Preset
    autoencoder: Preset = field(default_factory=dict)
    """For every method with a likelihood."""
    three_codes: Preset = field(default_factory=dict)
    """For HDUVA and DIVA."""
    vbcls: Preset = field(default_factory=dict)


@dataclass(frozen=True)
class Candidate:
    """What `train auto` tries. Averaged ones share a preprocessor, so all must scale alike."""

    name: str
    settings: Preset = field(default_factory=dict)
    """Over the method's preset, and under what the user gives."""
    method: str = "erm"


def paper_recipe(inputs: Inputs, *, epochs: int, vbcls_rate: float) -> Recipe:
    """Appendix D of the HDUVA paper, and the learning rates of VBCLS's section 4.1."""
    shared = {
        "backbone": "paper",
        "latent_dim": 64,
        "augment": (),
        "batch_size": 100,
        "learning_rate": 1e-5 if inputs.is_fine_tuned else 1e-4,
        "backbone_lr_factor": 1.0,
        "schedule": "constant",
        "epochs": epochs,
        "patience": 5 if inputs.is_fine_tuned else 100,
    }
    return Recipe(
        shared,
        autoencoder={
            "networks": "paper",
            "decoder_size": 64,
            "log_scale": None,
            "warmup_epochs": 100,
        },
        three_codes={"beta_y": 1.0, "beta_d": 1.0, "beta_x": 1.0},
        vbcls={"learning_rate": 1e-2 if inputs.is_fine_tuned else vbcls_rate},
    )
