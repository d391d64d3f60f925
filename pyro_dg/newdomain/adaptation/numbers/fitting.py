"""The posterior of one new domain, and the head that predicts by it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyro_dg.guides.effects import EffectsGuide, EffectsPosterior
from pyro_dg.models.effects import EffectsBatch
from pyro_dg.newdomain.adaptation.embedded import EmbeddedInputs
from pyro_dg.newdomain.adaptation.findings import WORTH_LABELLING
from pyro_dg.newdomain.adaptation.numbers.source_model import NumberSourceModel
from pyro_dg.outcomes.numbers.calibration import WITHIN
from pyro_dg.outcomes.numbers.outcome import Numbers
from pyro_dg.prediction.number_heads import EffectsHead


def as_batch(embedded: EmbeddedInputs) -> EffectsBatch:
    columns = embedded.log_p[:, WITHIN], np.exp(embedded.log_p[:, 1]), embedded.e
    return EffectsBatch(
        *(torch.tensor(own).double() for own in (*columns, embedded.y, embedded.weights))
    )


def answers_of(head: EffectsHead, embedded: EmbeddedInputs) -> Tensor:
    """Its logits."""
    inputs = (torch.tensor(own, device=head.mean.device) for own in (embedded.log_p, embedded.e))
    return head.adapted(*inputs).cpu()


@dataclass(frozen=True, eq=False)
class NumberAdaptation:
    source_model: NumberSourceModel
    outcome: Numbers
    embedded: EmbeddedInputs

    @cached_property
    def posterior(self) -> EffectsPosterior:
        return EffectsGuide(self.source_model.model()).infer(as_batch(self.embedded))

    @property
    def has_evidence(self) -> bool:
        return bool(self.embedded.is_labelled.any() or self.source_model.prior.needs_no_labels)

    def head(self) -> EffectsHead:
        """Without any evidence, it answers as the plain run does."""
        source_model, posterior, embedded = self.source_model, self.posterior, self.embedded
        factor = source_model.trials.widening_for(embedded.weights @ embedded.is_labelled) ** 2
        noise = factor * posterior.noise_square * torch.tensor(source_model.prior.noise)
        tensors = {
            "is_active": torch.tensor(self.has_evidence),
            "mean": posterior.mean,
            "covariance": factor * posterior.covariance,
            "noise": noise,
        }
        tensors |= source_model.embedder.state_dict(prefix="embedder.")
        return EffectsHead({name: own.float().cpu() for name, own in tensors.items()})

    @cached_property
    def p(self) -> np.ndarray:
        return self.outcome.predictive(answers_of(self.head(), self.embedded)).numpy()

    def worth_labelling(self) -> np.ndarray:
        """Its rows in an order whose every beginning is spread evenly over the predictions."""
        embedded = self.embedded
        rows = np.flatnonzero(~embedded.is_labelled & (embedded.paths != ""))
        rows = rows[np.argsort(embedded.log_p[rows, 0], kind="stable")]
        golden = (0.5 + np.arange(len(rows)) * (np.sqrt(5) - 1) / 2) % 1
        return rows[np.argsort(np.argsort(golden))]

    def names_worth_labelling(self) -> list[str]:
        return self.embedded.paths[self.worth_labelling()[:WORTH_LABELLING]].tolist()

    def findings(self, distance: float | None) -> dict[str, Any]:
        """The content of `adaptation.json`."""
        embedded, posterior, unit = self.embedded, self.posterior, self.outcome.scale
        design = as_batch(embedded).design.mean(0)
        offset = unit * float(
            answers_of(self.head(), embedded)[:, 0].mean() - embedded.log_p[:, 0].mean()
        )
        margin = 1.645 * unit * float(posterior.variance_along(design[None]).clamp(min=0).sqrt())
        counts = {
            "inputs": len(embedded),
            "labelled": int(embedded.is_labelled.sum()),
            "changed": len(embedded) * self.has_evidence,
        }
        part = {"domain": str(embedded.domains[0]), **counts, "distance": distance}
        return counts | {
            "parts": [part | {"offset": offset, "interval": [offset - margin, offset + margin]}],
            "worth_labelling": self.names_worth_labelling(),
            "sources": self.source_model.summary(),
        }
