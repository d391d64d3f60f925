"""All that decides a step besides the weights, and the batch that follows from it."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from pyro_dg.datasets.feeding.batches import Batch, Feed
from pyro_dg.devices import seeded
from pyro_dg.training.fit.self_training import with_guessed_labels
from pyro_dg.training.setup.experiment import Experiment


@dataclass(frozen=True)
class StepRequest:
    phase: int
    index: np.ndarray
    by_domain: bool
    warmup_progress: float
    key: tuple[int, ...]
    """Fixes the step's draws: each process has one stream to augment with, and one for noise."""
    augmented_share: float = 1.0

    def batch(self, experiment: Experiment, feed: Feed, rank: int = 0, processes: int = 1) -> Batch:
        """One process's share: every so many columns, so that matches stay together."""
        settings, predictor = experiment.settings, experiment.predictor
        index = self.index[:, rank::processes]
        with seeded(predictor.device, *self.key, 2 * rank):
            batch = experiment.training_batch(feed, index, self.by_domain, self.phase)
            if settings.data.preprocessing.augment and self.augmented_share < 1:
                batch = _partly_clean(batch, feed.batch(index), self.augmented_share)
        if (least := settings.training.self_training) and not batch.has_all_labels:
            return with_guessed_labels(batch, feed.batch(index), predictor, least)
        return batch

    def noise_key(self, rank: int = 0) -> tuple[int, ...]:
        return (*self.key, 2 * rank + 1)


def _partly_clean(batch: Batch, clean: Batch, augmented_share: float) -> Batch:
    draws = torch.rand(batch.y.shape, device=batch.y.device)
    is_augmented = draws.view(*draws.shape, *[1] * (batch.x_aug.dim() - 2)) < augmented_share
    return replace(batch, x_aug=batch.x_aug.where(is_augmented, clean.x_aug))
