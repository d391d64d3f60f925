"""A quick estimate of what each of two encoders would score at a new domain.

Both predict one sample of the sources, a fold at a time. A linear model learns from the
frozen features of the sample's other folds. The compact encoder costs far less for each image and
needs far more of them, so it learns from the other folds of all the sources.

An image's hit is whether its class is right, or for a number its part in the R2.
"""

import hashlib
import warnings
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from pyro_dg.console import track
from pyro_dg.datasets.examples import UNKNOWN, Examples
from pyro_dg.datasets.images import pixels
from pyro_dg.datasets.splitting.copies import copy_numbers
from pyro_dg.datasets.splitting.holdout import ranks_in_class
from pyro_dg.datasets.splitting.leaks import units_of
from pyro_dg.datasets.storage.cache import cached_array
from pyro_dg.datasets.storage.fingerprint import fingerprint
from pyro_dg.devices import arithmetic_of, seeded
from pyro_dg.kinds import image_augmentation
from pyro_dg.nets import encoders
from pyro_dg.training.setup.requirements import outcome_of
from pyro_dg.version import __version__

FOLDS = 3
SAMPLE = 300
SCORED_SAMPLES = 10
"""The compact encoder predicts so many samples' worth, to tell two augmentations apart."""
LEAST_OF_A_CLASS = 6
EPOCHS, BATCH_SIZE, LEARNING_RATE = 10, 32, 4e-3
STEPS = (200, 400)
"""The least and the most that the compact encoder trains for, in each fold."""


@dataclass(frozen=True)
class EncoderProbe:
    sources: Examples
    folds: np.ndarray
    """The fold of each of the sources."""
    held_out: str
    """What a fold consists of, in words."""
    scored: np.ndarray
    """Places among the sources. The first `size` of them are the sample."""
    size: int

    @classmethod
    def of(cls, sources: Examples) -> Self | None:
        """None if the labelled `sources` are too few to hold any out. No run's seed has a say."""
        strata = sources.strata
        for held_out, units in _units(sources):
            if (folds := _folds(strata, units)) is not None:
                size = max(SAMPLE, LEAST_OF_A_CLASS * len(sources.present_classes))
                scored = _evenly(strata * FOLDS + folds, SCORED_SAMPLES * size)
                return cls(sources, folds, held_out, scored, size)
        return None

    @cached_property
    def targets(self) -> np.ndarray:
        """Classes, or standardized numbers."""
        return outcome_of(self.sources).targets(self.sources)

    @property
    def sample(self) -> Examples:
        return self.sources.take(self.scored[: self.size])

    def hits_of_features(self, features: np.ndarray) -> np.ndarray:
        """For each image of the sample, from its frozen `features`."""
        from sklearn.linear_model import LogisticRegression, RidgeCV
        from sklearn.model_selection import PredefinedSplit, cross_val_predict
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        y, folds = (own[self.scored[: self.size]] for own in (self.targets, self.folds))
        linear = (
            RidgeCV(np.logspace(0, 5, 6))
            if _are_numbers(y)
            else LogisticRegression(class_weight="balanced")
        )
        model = make_pipeline(StandardScaler(), linear)
        with warnings.catch_warnings(action="ignore"):
            return _hits(cross_val_predict(model, features, y, cv=PredefinedSplit(folds)), y)

    def hits_of_compact(self, augment: Collection[str], device: torch.device) -> np.ndarray:
        """The same for all that are scored. Other methods, seeds and processes find it cached."""

        def fill(hits: np.ndarray) -> None:
            for fold in track(np.unique(self.folds), "Trying the compact encoder"):
                is_held_out = self.folds[self.scored] == fold
                train = self.sources.take(self.folds != fold)
                test = self.sources.take(self.scored[is_held_out])
                with seeded(device, 0):
                    found = _predict(train, self.targets[self.folds != fold], test, augment, device)
                hits[is_held_out] = _hits(found, self.targets[self.scored[is_held_out]])

        folds = hashlib.sha256(self.folds.tobytes() + self.scored.tobytes()).hexdigest()
        key = f"compact probe {__version__} with {STEPS} steps of {fingerprint(self.sources)}"
        key += f" in {folds} with {sorted(augment)} on {arithmetic_of(device)}"
        key += f" for a {self.sources.outcome}"
        return cached_array(key, self.scored.shape, np.float32, fill)

    def score(self, values: np.ndarray) -> tuple[float, float]:
        """A mean in which each stratum counts the same, and its standard error."""
        y = self.sources.strata[self.scored[: len(values)]]
        _, classes, counts = np.unique(y, return_inverse=True, return_counts=True)
        weights = 1 / (len(counts) * counts[classes])
        mean = float(weights @ values)
        return mean, float(np.linalg.norm(weights * (values - mean)))


def _are_numbers(targets: np.ndarray) -> bool:
    return targets.dtype.kind == "f"


def _hits(predicted: np.ndarray, y: np.ndarray) -> np.ndarray:
    return 1 - np.square(predicted - y) if _are_numbers(y) else predicted == y


def _units(sources: Examples) -> list[tuple[str, np.ndarray]]:
    """What may be held out whole, from the most telling down."""
    groups = units_of(sources, copy_numbers(sources, "auto"))
    alone = np.char.add("\0", np.arange(len(sources)).astype(str))
    by_group = np.unique(np.where(groups == "", alone, groups), return_inverse=True)[1]
    within = ("groups" if (sources.groups != "").any() else "images", by_group)
    return [within] if UNKNOWN in sources.d else [("domains", sources.d), within]


def _folds(y: np.ndarray, units: np.ndarray) -> np.ndarray | None:
    """None unless each fold leaves two classes to learn, and most classes lie in several folds."""
    from sklearn.model_selection import GroupKFold

    if (count := min(FOLDS, len(np.unique(units)))) < 2:
        return None
    folds = np.empty(len(y), int)
    for fold, (_, rows) in enumerate(GroupKFold(count).split(y, groups=units)):
        folds[rows] = fold
    learnt = [np.unique(y[folds != fold]) for fold in range(count)]
    known = sum(np.isin(y[folds == fold], learnt[fold]).sum() for fold in range(count))
    return folds if min(map(len, learnt)) > 1 and 2 * known > len(y) else None


def _evenly(cells: np.ndarray, count: int) -> np.ndarray:
    """The places of at most `count` examples, from each cell in turn."""
    ranks = ranks_in_class(cells, np.random.default_rng(0))
    return np.argsort(ranks, kind="stable")[:count]


def _predict(
    train: Examples, y: np.ndarray, test: Examples, augment: Collection[str], device: torch.device
) -> np.ndarray:
    """The targets of `test`, by a compact encoder that has had a short training."""
    height, width = np.clip(train.shape[1:], pixels.SMALLEST_SIDE, pixels.DEFAULT_SIDE).tolist()
    shape = (train.shape[0], height, width)

    def scaled(examples: Examples, index: np.ndarray | slice) -> torch.Tensor:
        x = torch.from_numpy(examples.inputs(index)).to(device) / 255
        return F.adaptive_avg_pool2d(x, (height, width)) if x.shape[1:] != shape else x

    encoder = encoders.encoder(encoders.compact(shape), shape)
    outputs = 1 if _are_numbers(y) else len(train.classes)
    loss = F.huber_loss if _are_numbers(y) else F.cross_entropy
    network = nn.Sequential(encoder, nn.Linear(encoder.out_features, outputs)).to(device)
    optimizer = torch.optim.Adam(network.parameters())
    steps = int(np.clip(EPOCHS * len(train) // BATCH_SIZE, *STEPS))
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, total_steps=steps)
    shares = np.ones(len(y)) if _are_numbers(y) else 1 / np.bincount(y)[y]
    draws = np.random.default_rng(0).choice(len(train), (steps, BATCH_SIZE), p=shares / sum(shares))
    for step, index in enumerate(draws):
        # As in a run, clean images start the learning.
        x = image_augmentation.augment(scaled(train, index), augment if 4 * step > steps else ())
        optimizer.zero_grad()
        loss(network(x).squeeze(1), torch.from_numpy(y[index]).to(device)).backward()
        optimizer.step()
        schedule.step()
    network.eval()
    with torch.no_grad():
        found = torch.cat(
            [network(scaled(part, slice(None))) for part in test.in_chunks(BATCH_SIZE)]
        )
    return (found[:, 0] if _are_numbers(y) else found.argmax(1)).cpu().numpy()
