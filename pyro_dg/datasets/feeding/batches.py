"""The batch that models and guides see, and the feed that makes it from stored examples."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyro
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pyro_dg.datasets.examples import UNKNOWN, Examples
from pyro_dg.datasets.feeding.transfer import InputSource, upload
from pyro_dg.kinds.image_augmentation import augment

_CHUNK = 4096


@dataclass(frozen=True)
class Batch:
    """Examples in the shape [domain, batch, ...]. Pooled data is a single row."""

    x: Tensor
    """What a likelihood explains: clean pixels in [0, 1], or standardized features."""
    x_aug: Tensor
    """What a class encoder sees: the input at full size, augmented during training."""
    y: Tensor
    """Class indices, or -1 where unknown."""
    d: Tensor
    """Domain indices, or -1 where unknown."""
    has_all_labels: bool
    has_all_domains: bool
    by_domain: bool = False
    """Whether each row is drawn from one domain."""

    @property
    def size(self) -> int:
        return self.y.numel()

    def domain_plate(self) -> pyro.plate:
        return self._plates[0]

    def example_plate(self) -> pyro.plate:
        return self._plates[1]

    def without_labels(self) -> Self:
        """The batch as prediction sees it: no class and no domain is known."""
        unknown = torch.full_like(self.y, UNKNOWN)
        return replace(self, y=unknown, d=unknown, has_all_labels=False, has_all_domains=False)

    @cached_property
    def _plates(self) -> tuple[pyro.plate, pyro.plate]:
        # Nothing is subsampled, so the plates' index sites are hidden.
        with pyro.poutine.block():
            return self._plate("domains", dim=-2), self._plate("batch", dim=-1)

    def _plate(self, name: str, dim: int) -> pyro.plate:
        return pyro.plate(name, self.y.shape[dim], dim=dim, device=str(self.y.device))


class Preprocessor(nn.Module):
    """Turns stored inputs into a batch: scales pixels, or standardizes features."""

    shift: Tensor
    scale: Tensor

    def __init__(self, input_shape: tuple[int, ...], x_shape: tuple[int, ...], domains: int):
        super().__init__()
        self.is_image = len(input_shape) == 3
        self.x_shape = x_shape
        self.domains = domains
        shape = () if self.is_image else input_shape
        self.register_buffer("shift", torch.zeros(shape))
        self.register_buffer("scale", torch.full(shape, 255.0))

    def fit(self, train: Examples) -> None:
        if self.is_image:
            return
        chunks = [slice(start, start + _CHUNK) for start in range(0, len(train), _CHUNK)]
        mean = sum(train.inputs(chunk).sum(0, dtype=np.float64) for chunk in chunks) / len(train)
        squares = sum(np.square(train.inputs(chunk) - mean).sum(0) for chunk in chunks)
        deviation = np.sqrt(squares / len(train))
        is_constant = deviation <= 1e-7 * np.abs(mean)
        self.shift.copy_(torch.as_tensor(mean))
        self.scale.copy_(torch.as_tensor(np.where(is_constant, 1.0, deviation)))

    def forward(
        self,
        inputs: np.ndarray | Tensor,
        y: np.ndarray | None = None,
        d: np.ndarray | None = None,
        augmentations: Collection[str] = (),
        by_domain: bool = False,
    ) -> Batch:
        """`inputs` is flat; `y` and `d` give the batch its [domain, batch] shape."""
        unknown = np.full((1, len(inputs)), UNKNOWN)
        y = unknown if y is None else y
        d = unknown if d is None else np.where(d < self.domains, d, UNKNOWN)
        device = self.shift.device
        stored = inputs if isinstance(inputs, Tensor) else upload(inputs, device)
        x = x_aug = (stored - self.shift) / self.scale
        if self.is_image:
            x_aug = augment(x, augmentations)
            if x.shape[1:] != self.x_shape:
                _, height, width = self.x_shape
                x = (F.adaptive_avg_pool2d(x, (height, width)) * 255).round() / 255
        return Batch(
            x=torch.unflatten(x, 0, y.shape),
            x_aug=torch.unflatten(x_aug, 0, y.shape),
            y=upload(y, device),
            d=upload(d, device),
            has_all_labels=bool((y != UNKNOWN).all()),
            has_all_domains=bool((d != UNKNOWN).all()),
            by_domain=by_domain,
        )


@dataclass(frozen=True)
class Feed:
    """Makes batches of one set of examples."""

    examples: Examples
    preprocessor: Preprocessor

    @cached_property
    def source(self) -> InputSource:
        return InputSource(self.examples, self.preprocessor.shift.device)

    def batch(
        self, index: np.ndarray, augmentations: Collection[str] = (), by_domain: bool = False
    ) -> Batch:
        """The examples at `index`, which has the shape [domain, batch]."""
        examples = self.examples
        inputs = self.source.take(index)
        return self.preprocessor(
            inputs, examples.y[index], examples.d[index], augmentations, by_domain
        )

    def in_order(self, batch_size: int) -> Iterator[Batch]:
        """Every example once: pooled and clean."""
        index = np.arange(len(self.examples))[None]
        starts = range(0, len(self.examples), batch_size)
        for part in self.source.ahead(index[:, start : start + batch_size] for start in starts):
            yield self.batch(part)
