"""The baselines: models without latents."""

import math
from functools import partial
from typing import Any, ClassVar

from pyro_dg.kinds.recipe import Inputs, Preset
from pyro_dg.models.base import Model
from pyro_dg.models.erm import ERMModel
from pyro_dg.models.jigen import JiGenModel, JiGenSettings
from pyro_dg.models.linear import LinearModel, LinearSettings
from pyro_dg.models.matchdg import MatchDGModel
from pyro_dg.zoo.contrastive import ContrastiveSettings, default_contrast, paper_contrast
from pyro_dg.zoo.matching import MatchedSampler
from pyro_dg.zoo.method import ANY_OUTCOME, Method, Needs, Phase, Weight


class ERM(Method):
    """Deep-All: a plain network on the pooled domains."""

    model: ClassVar[type[Model]] = ERMModel

    def needs(self) -> Needs:
        return Needs(outcomes=ANY_OUTCOME)

    @classmethod
    def paper_preset(cls, inputs: Inputs) -> Preset:
        return super().paper_preset(inputs) | {"learning_rate": 1e-5, "patience": 100}


class Linear(Method, LinearSettings):
    """Logistic or ridge regression on the pooled domains; feature vectors only."""

    model: ClassVar[type[Model]] = LinearModel

    def needs(self) -> Needs:
        return Needs(vectors=True, outcomes=ANY_OUTCOME)

    @classmethod
    def default_preset(cls, inputs: Inputs) -> Preset:
        batch_size, steps = 512, 160
        return super().default_preset(inputs) | {
            # With more features, each is expected to matter less.
            "prior_precision": max(1.0, inputs.shape[0] / 30),
            "epochs": max(10, math.ceil(steps / math.ceil(inputs.count / batch_size))),
            "batch_size": batch_size,
            # A standardized number's whitened coefficients lie within 1 of 0, and log-odds do not.
            "learning_rate": 0.1 if inputs.outcome == "number" else 0.5,
            "weight_decay": 0.0,
            "input_dropout": 0.0,
            "label_smoothing": 0.0,
            "balance_domains": False,
            "integrate_domain": 0.0,
            "stack_linear": False,
        }

    @classmethod
    def paper_preset(cls, inputs: Inputs) -> Preset:
        return cls.default_preset(inputs)


class MatchDG(Method, ContrastiveSettings):
    """Finds matching examples across domains, then makes their predictions agree."""

    model = MatchDGModel

    gamma_match: Weight = 0.01
    """Weight of the distance between matches, site match."""

    def weights(self) -> dict[str, float]:
        return {"match": self.gamma_match}

    def needs(self) -> Needs:
        return Needs(domains=True, two_domains=True)

    def phases(self, model: Any, guide: Any) -> list[Phase]:
        first: Any = self.contrastive_phase(model.new_class_encoder())
        sampler = partial(MatchedSampler, embed=first.model.embed, rematches=lambda e: e == 0)
        return [first, Phase("main", model, guide, self.weights(), sampler)]

    @classmethod
    def default_preset(cls, inputs: Inputs) -> Preset:
        return default_contrast(super().default_preset(inputs))

    @classmethod
    def paper_preset(cls, inputs: Inputs) -> Preset:
        ours = {"optimizer": "sgd", "learning_rate": 1e-3, "weight_decay": 1e-3, "gamma_match": 0.1}
        return paper_contrast(super().paper_preset(inputs)) | ours


class JiGen(Method, JiGenSettings):
    """A classifier that also learns to solve jigsaw puzzles; images only."""

    model: ClassVar[type[Model]] = JiGenModel

    gamma_order: Weight = 0.1
    """Weight of the puzzle term, site order."""

    def weights(self) -> dict[str, float]:
        return {"order": self.gamma_order}

    def needs(self) -> Needs:
        return Needs(images=True)

    @classmethod
    def paper_preset(cls, inputs: Inputs) -> Preset:
        return super().paper_preset(inputs) | {"learning_rate": 1e-5, "gamma_order": 0.9}
