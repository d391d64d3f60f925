"""The effect handler that weighs sites by name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pyro.poutine.messenger import Messenger

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.inference.given import term_name

Program = Callable[[Batch], Any]
"""A Pyro model or guide."""


@dataclass
class SiteWeights:
    """A weight for each named site; all others have 1."""

    by_site: Mapping[str, float] = field(default_factory=dict)
    warmup_progress: float = 1.0
    """How far the warm-up has come, from 0 to 1. It multiplies the weight of every latent."""

    def apply(self, program: Program, per_example: bool = True) -> Program:
        """The model or guide with its sites weighted, and its loss averaged over the batch.

        Apply the same weights to both: a sampled KL takes a term from each side.
        """

        def weighted(batch: Batch) -> Any:
            with _Weigh(self, batch.size if per_example else 1):
                return program(batch)

        return weighted


class _Weigh(Messenger):
    """Unlike `poutine.scale`, this tells sites apart and allows a weight of 0."""

    def __init__(self, weights: SiteWeights, examples: int):
        super().__init__()
        self.weights = weights
        self.examples = examples

    def _pyro_sample(self, msg: Any) -> None:
        weight = self.weights.by_site.get(term_name(msg), 1.0)
        if not msg["is_observed"]:
            weight *= self.weights.warmup_progress
        # The per-site ELBO reads these back; a scale of 0 could not be taken apart again.
        msg["infer"] = {**msg["infer"], "weight": weight, "examples": self.examples}
        msg["own_scale"] = msg["scale"]  # not in `infer`, which a replay takes from the guide
        msg["scale"] = msg["scale"] * weight / self.examples
