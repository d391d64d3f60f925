"""All that a run of numbers keeps in order to adapt. It is `domain_prior.safetensors`."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from pydantic import BaseModel

from pyro_dg.models.effects import EffectsModel, EffectsPrior
from pyro_dg.prediction.embedding import Embedder
from pyro_dg.prediction.heads import within
from pyro_dg.runs.folder import DOMAIN_PRIOR, RunFolder

LABEL_COUNTS = (0, 1, 5, 20)


class Trials(BaseModel):
    """What adapting did at held-out sources, with each of LABEL_COUNTS."""

    domains: int = 0
    """Without any, the prior is a default."""
    widening: list[float] = [1.0] * len(LABEL_COUNTS)
    """The factor that the intervals needed."""
    error: list[float | None] = [None] * len(LABEL_COUNTS)
    """The RMSE, as a share of the plain run's."""

    def widening_for(self, labels: float) -> float:
        return float(np.interp(np.log1p(labels), np.log1p(LABEL_COUNTS), self.widening))


@dataclass(frozen=True, eq=False)
class NumberSourceModel:
    embedder: Embedder
    prior: EffectsPrior
    trials: Trials

    def model(self, distance: float = 1.0) -> EffectsModel:
        return EffectsModel(self.prior, self.embedder.view_sizes, distance)

    def summary(self) -> dict[str, object]:
        errors = dict(zip(map(str, LABEL_COUNTS), self.trials.error, strict=True))
        centring = self.prior.centring * self.prior.needs_no_labels
        return {"held_out": self.trials.domains, "centring": centring, "error_with_labels": errors}

    def write(self, folder: RunFolder) -> None:
        facts = {"prior": self.prior.model_dump(), "trials": self.trials.model_dump()}
        folder.write_tensors(DOMAIN_PRIOR, self.embedder.state_dict(prefix="embedder."), **facts)

    @classmethod
    def read(cls, folder: RunFolder, device: torch.device) -> Self:
        tensors, notes = folder.read_tensors(DOMAIN_PRIOR)
        with folder.reading(DOMAIN_PRIOR):
            embedder = Embedder(within(tensors, "embedder")).to(device)
            return cls(embedder, EffectsPrior(**notes["prior"]), Trials(**notes["trials"]))
