"""Scaling feature vectors and filling their gaps, in operations that can be exported."""

from collections.abc import Collection, Iterable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pyro_dg.console import log
from pyro_dg.datasets.examples import Examples, Shape
from pyro_dg.datasets.feeding.batches import Preprocessor
from pyro_dg.datasets.precision import has_large_offset, sample_rows
from pyro_dg.datasets.settings import PreprocessingSettings
from pyro_dg.errors import listed
from pyro_dg.kinds.vector_fitting import CODE_SLOTS, LARGEST_REAL, WIDEST, Scaling, fit_scaling

_BLOCK_VALUES = 2**21
_NARROW = 32
_FEWEST_ACTIVATIONS = 100
_MOST_WILD_ROWS = 0.1
_STANDARD_REACH = 1e12
"""In deviations. Further out, a network's sums would overflow."""
_WHOLLY_MISSING = (
    "is wholly missing. If only it tells some classes apart, they will be confused, adapting will "
    "make that worse, and `check` will not see it. Supply it, or train with it in ignore_columns"
)


class Standardizer(Preprocessor):
    """Has a buffer for each field of `Scaling`, with an entry for each feature."""

    is_fitted_to_data = True
    has_one_view = True

    origin: Tensor
    centre: Tensor
    knee: Tensor
    limit: Tensor
    lowest: Tensor
    highest: Tensor
    keeps_far: Tensor
    fill: Tensor
    codes: Tensor
    """[slots, features]: the values that mean "missing"."""

    def __init__(self, shape: Shape, domains: int):
        super().__init__(torch.zeros(shape), torch.ones(shape), domains)
        for name, values in neutral_buffers(shape).items():
            self.register_buffer(name, values)

    def fit(self, train: Examples, settings: PreprocessingSettings) -> None:
        origins = _origins(train)
        if settings.scaling == "standard":
            buffers = standard_buffers(*_mean_and_deviation(train, origins))
            self.load_state_dict(buffers | {"origin": torch.tensor(origins)})
            return
        fit = partial(fit_scaling, y=train.strata, d=train.d, is_activation=_are_activations(train))
        columns = (column.astype(float) for block in _blocks(train) for column in block)
        fits = (fit(x, origin=origin) for x, origin in zip(columns, origins, strict=True))
        scalings, codes = (torch.tensor(np.array(rows).T) for rows in zip(*fits, strict=True))
        self.load_state_dict(dict(zip(Scaling._fields, scalings, strict=True)) | {"codes": codes})

    def views(self, stored: Tensor, augmentations: Collection[str] = ()) -> tuple[Tensor, Tensor]:
        # A GPU would have to wait for the answer, and a graph must suit all inputs.
        may_look = stored.is_cpu and not torch.compiler.is_compiling()
        if may_look and stored.is_floating_point() and self.are_ordinary(stored.detach().numpy()):
            is_any_curved = bool(np.count_nonzero(self.knee.numpy()))
            x = self._scaled(self._from_origin(stored), is_any_curved)
            x = x.clamp(-self.limit, self.limit)
        else:
            x, is_real = self._unclipped(stored)
            x = torch.where(is_real, x.clamp(-self.limit, self.limit), self.fill)
        return x, x

    def are_ordinary(self, inputs: np.ndarray) -> bool:
        """Whether the columns' ranges rule out any gap, code or far value, as they mostly do."""
        ends = _extremes(inputs)
        if not np.abs(ends).max() < LARGEST_REAL / 2:  # false of NaN
            return False
        x = (ends - self.origin.cpu().numpy().astype(ends.dtype)).astype(np.float32)
        is_far = (x < self.lowest.cpu().numpy()) | (x > self.highest.cpu().numpy())
        rounded, codes = ends.astype(np.float32), self.codes.cpu().numpy()
        may_be_code = (rounded[0] <= codes) & (codes <= rounded[-1])
        return not (np.count_nonzero(is_far) or np.count_nonzero(may_be_code))

    def linear(self, stored: Tensor) -> Tensor:
        """A curve gives way to its tangent at the mean, and only far values are clipped."""
        x, is_known, is_near = self._judged(stored)
        is_real = is_known & (is_near | (self.keeps_far > 0))
        x = torch.where(is_real, x, self.centre).clamp(self.lowest, self.highest)
        is_curved = self.knee > 0
        up = torch.where(is_curved, self.shift, 0.0).exp()
        mean = torch.where(is_curved, self.centre + self.knee * (up - 1 / up) / 2, self.shift)
        slope = torch.where(is_curved, self.knee * (up + 1 / up) / 2, 1.0)
        return torch.where(is_real, (x - mean) / (slope * self.scale), self.fill)

    def has_wild_values(self, examples: Examples) -> np.ndarray:
        marks = []
        for part in examples.in_chunks(_BLOCK_VALUES // len(self.limit) + 1):
            x, is_real = self._unclipped(torch.from_numpy(part.inputs()).to(self.limit.device))
            marks.append((is_real & (self.limit > 0) & (x.abs() > self.limit)).any(1).cpu().numpy())
        is_wild = np.concatenate(marks)
        return is_wild & (is_wild.mean() <= _MOST_WILD_ROWS)  # more of them are the data's nature

    def gaps_and_far_values(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the cells that are empty or codes, and of those far from the training range."""
        _, is_known, is_near = self._judged(torch.tensor(inputs, device=self.limit.device))
        return (~is_known).cpu().numpy(), (is_known & ~is_near).cpu().numpy()

    def _from_origin(self, stored: Tensor) -> Tensor:
        return (stored - self.origin.to(stored.dtype)).float()

    def _judged(self, stored: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The values from their origin, which of them are known, and which are not far."""
        x, rounded = self._from_origin(stored), stored.float()
        # The distance to the nearest code: several times as fast as comparing with each.
        is_known = (rounded[:, None] - self.codes).abs().amin(1) > 0
        is_known = is_known & (rounded.abs() < LARGEST_REAL)  # false of NaN
        return x, is_known, (x >= self.lowest) & (x <= self.highest)

    def _unclipped(self, stored: Tensor) -> tuple[Tensor, Tensor]:
        """The scaled values, and which of them are not missing."""
        x, is_known, is_near = self._judged(stored)
        is_real = is_known & (is_near | (self.keeps_far > 0))
        return self._scaled(torch.where(is_real, x, self.centre)), is_real

    def _scaled(self, x: Tensor, is_any_curved: bool = True) -> Tensor:
        if is_any_curved:
            is_curved = self.knee > 0
            bent = (x - self.centre) / torch.where(is_curved, self.knee, 1.0)
            x = torch.where(is_curved, _asinh(bent), x)
        return (x - self.shift) / self.scale

    def noting_oddities(self, chunks: Iterable[Examples], source: str) -> Iterator[Examples]:
        width, rows, totals = self.limit.shape[0], 0, []
        features: tuple[str, ...] = ()
        for chunk in chunks:
            for part in chunk.in_chunks(_BLOCK_VALUES // width + 1):
                if not self.are_ordinary(inputs := part.inputs()):
                    totals.append([mask.sum(0) for mask in self.gaps_and_far_values(inputs)])
            rows, features = rows + len(chunk), chunk.features or features
            yield chunk
        if not totals:
            return
        (gaps, far_out), is_constant = np.sum(totals, 0), self.limit.cpu().numpy() == 0
        names = features or [f"column {place + 1}" for place in range(width)]
        notes = {
            _WHOLLY_MISSING: (gaps == rows) & ~is_constant,
            "differs from the one value that it had in training, and is not used": (
                (far_out > 0) & is_constant
            ),
        }
        for note, is_meant in notes.items():
            if meant := [repr(names[place]) for place in np.flatnonzero(is_meant)]:
                each = "each of " if len(meant) > 1 else ""
                log.warning("In %s, %s%s %s.", source, each, listed(meant), note)


def _extremes(inputs: np.ndarray) -> np.ndarray:
    """Each column's lowest value in the first row, and its highest in the last."""
    if len(inputs) == 1:
        return inputs
    # NumPy is slow down the columns of a narrow table.
    columns = inputs.T.copy() if inputs.shape[1] <= _NARROW else inputs.T
    return np.array([columns.min(1, initial=np.inf), columns.max(1, initial=-np.inf)])


def _asinh(x: Tensor) -> Tensor:
    """Several times as fast as torch's own."""
    size = x.abs().clamp(max=1e18)
    return x.sign() * (size + (size * size + 1).sqrt()).log()


def _blocks(train: Examples) -> Iterator[np.ndarray]:
    """A few features at a time, as [features, examples]."""
    step = _BLOCK_VALUES // len(train) + 1
    for start in range(0, train.shape[0], step):
        yield train.store[:, start : start + step][train.rows].T


def _are_activations(train: Examples) -> bool:
    """Whether the features look like a backbone's: many, never negative, and no counts."""
    if train.shape[0] < _FEWEST_ACTIVATIONS or any((block < 0).any() for block in _blocks(train)):
        return False
    return any((block % 1 > 0).any() for block in _blocks(train))


def _origins(train: Examples) -> np.ndarray:
    """0, or for a feature with a large offset its median."""
    sample = train.inputs(sample_rows(len(train), train.shape[0]))
    origins, has_offset = np.zeros(train.shape), has_large_offset(sample)
    for place in np.flatnonzero(has_offset):
        origins[place] = np.nanquantile(sample[:, place], 0.5, method="higher")
    return origins


def _mean_and_deviation(train: Examples, origins: np.ndarray) -> tuple[Tensor, Tensor]:
    blocks = (np.ma.masked_invalid(block.astype(float)) for block in _blocks(train))
    moments = [(block.mean(1).filled(0), block.std(1).filled(0)) for block in blocks]
    mean, deviation = np.concatenate(moments, axis=1)
    mean -= origins
    deviation[deviation <= 1e-7 * np.abs(mean)] = 1
    return torch.tensor(mean).float(), torch.tensor(deviation).float()


def standard_buffers(shift: Tensor, scale: Tensor) -> dict[str, Tensor]:
    """The buffers for a plain shift and scale."""
    reach = (_STANDARD_REACH * scale).clamp(max=WIDEST / 2)
    own = {"shift": shift, "scale": scale, "lowest": shift - reach, "highest": shift + reach}
    return neutral_buffers(shift.shape) | own


def neutral_buffers(shape: Shape) -> dict[str, Tensor]:
    """Those that change no value."""
    buffers = {name: torch.full(shape, value) for name, value in Scaling()._asdict().items()}
    codes = torch.full((CODE_SLOTS, *shape), LARGEST_REAL)
    return buffers | {"origin": buffers["origin"].double(), "codes": codes}
