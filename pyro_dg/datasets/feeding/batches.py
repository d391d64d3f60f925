"""The batch that models and guides see, and the feed that makes it from stored examples."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pyro
import torch
from pyro.poutine.subsample_messenger import SubsampleMessenger
from torch import Tensor, nn

from pyro_dg.datasets.examples import UNKNOWN, Examples, indices_by
from pyro_dg.datasets.feeding.transfer import InputSource, upload
from pyro_dg.datasets.settings import PreprocessingSettings

MOST_SCALED_VALUES = 2**24
"""Of a scaled copy of the training inputs: 64 MB."""
_VALUES_AT_ONCE = 2**16


def is_known(labels: Tensor) -> Tensor:
    """Of classes, domains or numbers."""
    return ~labels.isnan() if labels.is_floating_point() else labels != UNKNOWN


@dataclass(frozen=True)
class Batch:
    """Examples in the shape [domain, batch, ...]. Pooled data is a single row."""

    x: Tensor
    """What a likelihood explains: clean pixels in [0, 1], or standardized features."""
    x_aug: Tensor
    """What a class encoder sees: the input at full size, augmented during training."""
    y: Tensor
    """Class indices, or -1 where unknown. Or standardized numbers, and NaN where unknown."""
    d: Tensor
    """Domain indices, or -1 where unknown."""
    has_all_labels: bool
    has_all_domains: bool
    by_domain: bool = False
    """Whether each row is drawn from one domain."""
    context: "Batch | None" = None
    """For a latent of each domain: other draws from each row's domain, to infer it from."""
    whole_sizes: Tensor | None = None
    data_size: int | None = None
    """How many training examples share a global latent. Without it, the batch is all of them."""
    x_linear: Tensor | None = None
    """For a run with a linear head: the features scaled without any curve or limit."""

    @property
    def domain_sizes(self) -> Tensor:
        """[domain, 1]: how many examples each row stands for."""
        if self.whole_sizes is not None:
            return self.whole_sizes
        return self.x.new_full((len(self.y), 1), self.y.shape[1])

    @property
    def is_labelled(self) -> Tensor:
        return is_known(self.y)

    @property
    def size(self) -> int:
        return self.y.numel()

    def domain_plate(self) -> pyro.plate:
        return self._plates[0]

    def example_plate(self) -> pyro.plate:
        return self._plates[1]

    def row(self, number: int) -> Self:
        """One row, as a batch of its own."""
        kept = [int(number)]
        return replace(
            self.mapped(lambda part: part[kept]),
            context=self.context and self.context.row(number),
            whole_sizes=None if self.whole_sizes is None else self.whole_sizes[kept],
        )

    def mapped(self, change: Callable[[Tensor], Tensor]) -> Self:
        """With the examples chosen or arranged anew. Its rows stand only for themselves."""
        x, x_aug, y, d = map(change, (self.x, self.x_aug, self.y, self.d))
        linear = None if self.x_linear is None else change(self.x_linear)
        return replace(
            self, x=x, x_aug=x_aug, y=y, d=d, x_linear=linear, context=None, whole_sizes=None
        )

    def without_labels(self) -> Self:
        """The batch as prediction sees it: no label and no domain is known."""
        y = torch.full_like(self.y, torch.nan if self.y.is_floating_point() else UNKNOWN)
        d = torch.full_like(self.d, UNKNOWN)
        return replace(self, y=y, d=d, has_all_labels=False, has_all_domains=False)

    @cached_property
    def _plates(self) -> tuple[pyro.plate, pyro.plate]:
        # Nothing is subsampled, so the plates' index sites are hidden.
        with pyro.poutine.block():
            return self._plate("domains", dim=-2), self._plate("batch", dim=-1)

    def _plate(self, name: str, dim: int) -> pyro.plate:
        return _Plate(name, self.y.shape[dim], dim=dim, device=str(self.y.device))


class _Plate(pyro.plate):
    """Pyro's plate builds each distribution anew to broadcast it, even one of the right shape."""

    def _process_message(self, msg: Any) -> None:
        shape = getattr(msg["fn"], "batch_shape", ())
        if self.dim and len(shape) >= -self.dim and shape[self.dim] == self.size:
            SubsampleMessenger._process_message(self, msg)
        else:
            super()._process_message(msg)


class Preprocessor(nn.Module):
    """Turns stored inputs into a batch. Each kind of input has a subclass."""

    is_fitted_to_data: ClassVar[bool] = False
    has_one_view: ClassVar[bool] = False
    """Whether `x` and `x_aug` are the same, in the stored shape, whatever the augmentations."""

    shift: Tensor
    scale: Tensor

    def __init__(self, shift: Tensor, scale: Tensor, domains: int):
        super().__init__()
        self.domains = domains
        self.gives_linear = False
        self.register_buffer("shift", shift)
        self.register_buffer("scale", scale)

    def fit(self, train: Examples, settings: PreprocessingSettings) -> None:
        """Set the scaling from the training data."""

    def has_wild_values(self, examples: Examples) -> np.ndarray:
        """Which examples lie so far out that they must not set the temperature."""
        return np.zeros(len(examples), bool)

    def noting_oddities(self, chunks: Iterable[Examples], source: str) -> Iterator[Examples]:
        """Pass the chunks on. After the last, tell what in them the scaling had to work around."""
        return iter(chunks)

    def views(self, stored: Tensor, augmentations: Collection[str] = ()) -> tuple[Tensor, Tensor]:
        """`x` and `x_aug` of stored inputs [n, ...]."""
        x = (stored - self.shift) / self.scale
        return x, x

    def linear(self, stored: Tensor) -> Tensor:
        """`x_linear` of stored inputs [n, ...]."""
        return self.views(stored)[1]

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
        x, x_aug = self.views(stored, augmentations)
        return Batch(
            x=torch.unflatten(x, 0, y.shape),
            x_aug=torch.unflatten(x_aug, 0, y.shape),
            y=upload(y, device),
            d=upload(d, device),
            has_all_labels=bool(is_known(torch.from_numpy(y)).all()),
            has_all_domains=bool((d != UNKNOWN).all()),
            by_domain=by_domain,
            x_linear=self.linear(stored).unflatten(0, y.shape) if self.gives_linear else None,
        )

    def unlabelled(self, stored: Tensor) -> Batch:
        """One clean row of stored inputs, by tensor operations alone, which can be exported."""
        x, x_aug = self.views(stored)
        unknown = torch.full((1, stored.shape[0]), UNKNOWN, device=stored.device)
        linear = self.linear(stored)[None] if self.gives_linear else None
        return Batch(x[None], x_aug[None], unknown, unknown, False, False, x_linear=linear)


class _AlreadyScaled(Preprocessor):
    def views(self, stored: Tensor, augmentations: Collection[str] = ()) -> tuple[Tensor, Tensor]:
        return stored, stored


@dataclass(frozen=True)
class Feed:
    """Makes batches of one set of examples."""

    examples: Examples
    preprocessor: Preprocessor
    targets: np.ndarray | None = None
    """The labels as `batch.y` has them, if that is not as the examples have them."""
    data_size: int | None = None

    @cached_property
    def source(self) -> InputSource:
        return InputSource(self.examples, self.preprocessor.shift.device)

    def for_many_epochs(self) -> Self:
        """With the inputs on the device if they fit, and scaled once if no step changes them."""
        own, count = self.preprocessor, len(self.examples)
        values = count * math.prod(self.examples.shape)
        if not own.has_one_view or own.gives_linear or values > MOST_SCALED_VALUES:
            self.source.keep_on_device()
            return self
        feed = replace(self, preprocessor=_AlreadyScaled(own.shift, own.scale, own.domains))
        parts = np.array_split(np.arange(count), values // _VALUES_AT_ONCE + 1)
        feed.source.resident = torch.cat([own.views(self.source.take(part))[0] for part in parts])
        return feed

    def batch(
        self, index: np.ndarray, augmentations: Collection[str] = (), by_domain: bool = False
    ) -> Batch:
        """The examples at `index`, which has the shape [domain, batch]."""
        y, d = self.examples.y if self.targets is None else self.targets, self.examples.d
        inputs = self.source.take(index)
        batch = self.preprocessor(inputs, y[index], d[index], augmentations, by_domain)
        return replace(batch, data_size=self.data_size)

    def batch_of_domains(
        self, index: np.ndarray, augmentations: Collection[str] = (), by_domain: bool = True
    ) -> Batch:
        """For rows of one domain each, which stand for all of it."""
        sizes = np.array([[len(self._by_domain[d])] for d in self.examples.d[index[:, 0]]])
        batch = self.batch(index, augmentations, by_domain)
        return replace(batch, whole_sizes=upload(sizes.astype(np.float32), self.source.device))

    def batch_with_context(
        self, index: np.ndarray, augmentations: Collection[str] = (), by_domain: bool = True
    ) -> Batch:
        """For rows of one domain each. The context is drawn without regard to `index`."""
        pools = [self._by_domain[d] for d in self.examples.d[index[:, 0]]]
        rng, length = np.random.default_rng(int(torch.randint(2**62, ()))), index.shape[1]
        others = [
            np.resize(rng.choice(p, min(length, len(p)), replace=False), length) for p in pools
        ]
        context = self.batch_of_domains(np.stack(others), augmentations, by_domain)
        return replace(self.batch_of_domains(index, augmentations, by_domain), context=context)

    def unlabelled(self, index: np.ndarray) -> Batch:
        """As `batch` gives one clean row, but with no label and no domain known."""
        batch = self.preprocessor.unlabelled(self.source.take(index))
        are_numbers = self.targets is not None and self.targets.dtype.kind == "f"
        y = batch.x.new_full(index.shape, torch.nan) if are_numbers else batch.y
        return replace(batch, y=y, data_size=self.data_size)

    def in_order(self, batch_size: int, with_labels: bool = True) -> Iterator[Batch]:
        """Every example once: pooled and clean."""
        index = np.arange(len(self.examples))[None]
        starts = range(0, len(self.examples), batch_size)
        for part in self.source.ahead(index[:, start : start + batch_size] for start in starts):
            yield self.batch(part) if with_labels else self.unlabelled(part)

    def whole_domains(self) -> Iterator[Batch]:
        """Every example once, clean, in the order of a stable sort by domain: a batch for each."""
        return (self.batch(pool[None], by_domain=True) for pool in self._by_domain.values())

    @cached_property
    def _by_domain(self) -> dict[int, np.ndarray]:
        return {self.examples.d[pool[0]]: pool for pool in indices_by(self.examples.d)}
