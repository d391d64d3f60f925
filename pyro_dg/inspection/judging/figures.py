"""The figures by which a guide is judged, for one training or for several seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.inference.importance import log_weights
from pyro_dg.inspection.judging.amortization import amortization_gaps
from pyro_dg.inspection.judging.gradients import gradient_snr
from pyro_dg.inspection.probe import Probe
from pyro_dg.outcomes.intervals import crossed_interval
from pyro_dg.prediction.batching import BATCH_SIZE
from pyro_dg.prediction.predictor import Arrays

IMPORTANCE_SAMPLES = 128
RELIABLE_K = 0.7


@dataclass(frozen=True)
class Judgement:
    by_example: Arrays
    """The amortization gap is costly, and is there for the first batch of examples alone."""
    gradient_snr: float

    @classmethod
    def of(cls, probe: Probe, examples: Examples, samples: int, seed: int = 0) -> Self:
        """`examples` must be in a random order."""
        few = examples.take(np.arange(min(len(examples), BATCH_SIZE)))
        gaps = {"amortization_gap": amortization_gaps(probe, few, seed)}
        return cls(_sampled(probe, examples, samples, seed) | gaps, gradient_snr(probe, few, seed))


def closeness(judgements: Sequence[Judgement], groups: np.ndarray) -> dict[str, Any]:
    """How near the guide is to the posterior, and how well it can be trained."""
    k = by_seed(judgements, "k_hat")
    gap, interval = crossed_interval(
        gaps := by_seed(judgements, "amortization_gap"), groups[: gaps.shape[1]]
    )
    return {
        "k_hat": np.median(k),
        "unreliable_share": np.nan if np.isnan(k).any() else (k > RELIABLE_K).mean(),
        # Noise in the fit can leave an exact guide a little worse, but the guide itself is allowed.
        "amortization_gap": gap and max(gap, 0.0),
        "amortization_gap_interval": interval and np.maximum(interval, 0),
        "gradient_snr": np.mean([each.gradient_snr for each in judgements]),
    }


def by_seed(judgements: Sequence[Judgement], name: str) -> np.ndarray:
    """[seed, example]"""
    return np.array([each.by_example[name] for each in judgements], float)


def _sampled(probe: Probe, examples: Examples, samples: int, seed: int) -> Arrays:
    def of(batch: Batch) -> dict[str, Tensor]:
        weights = log_weights(probe.model, probe.guide, batch, samples)
        elbo = weights.by_example.mean(0)
        if probe.predictor.global_sites:  # which those samples have held at one draw
            elbo = torch.stack([probe.bound(batch).detach() for _ in range(samples)]).mean(0)
        return {
            "elbo": elbo,
            "importance_weighted_bound": elbo + weights.gain,
            "k_hat": weights.k_hat if probe.local_latents else torch.full_like(elbo, torch.nan),
        }

    return probe.gather(of, examples, seed)
