"""From stored signals to what the networks see."""

import math
from collections.abc import Collection, Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from pyro_dg.console import log
from pyro_dg.datasets.examples import Examples, Shape
from pyro_dg.datasets.feeding.batches import Preprocessor
from pyro_dg.datasets.settings import PreprocessingSettings
from pyro_dg.kinds.signal_augmentation import OF_LOG_POWERS, OF_POWERS, OF_SAMPLES, augment
from pyro_dg.nets.spectrum import BandPowers

_VALUES_TO_FIT = 2**22
_WILD = 10
"""A value this many times the span of the middle 98% beyond it has no say in the scaling."""
_MOST_DEVIATIONS = 20.0
_SHARE_WORTH_A_NOTE = 0.05
_LOUDEST = 1e6
_FLOOR = 0.01
"""Power below this share of a signal's mean is hidden, so that silence and soft hiss look alike."""


class ChannelScaler(Preprocessor):
    """Gives each channel a mean of 0 and a deviation of 1 on the training data."""

    is_fitted_to_data = True

    def __init__(self, shape: Shape, domains: int):
        super().__init__(torch.zeros(shape[0], 1), torch.ones(shape[0], 1), domains)

    def fit(self, train: Examples, settings: PreprocessingSettings) -> None:
        count = min(len(train), max(16, _VALUES_TO_FIT // math.prod(train.shape)))
        sample = train.inputs(np.random.default_rng(0).permutation(len(train))[:count])
        for channel in range(train.shape[0]):
            values = sample[:, channel].astype(np.float64).ravel()
            low, high = np.quantile(values, [0.01, 0.99])
            if reach := _WILD * (high - low):
                values = values[(low - reach < values) & (values < high + reach)]
            mean, deviation = values.mean(), values.std()
            self.shift[channel] = mean
            self.scale[channel] = deviation if deviation > 1e-7 * abs(mean) else 1.0

    def views(self, stored: Tensor, augmentations: Collection[str] = ()) -> tuple[Tensor, Tensor]:
        x = super().views(stored)[0].clamp(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        return x, augment(x, OF_SAMPLES, augmentations)

    def noting_oddities(self, chunks: Iterable[Examples], source: str) -> Iterator[Examples]:
        shift, scale = self.shift.cpu().numpy(), self.scale.cpu().numpy()
        count, first = 0, ""
        for chunk in chunks:
            is_far = np.abs(chunk.inputs() - shift) > _MOST_DEVIATIONS * scale
            if is_far.any():
                odd = chunk.paths[is_far.mean(2).max(1) > _SHARE_WORTH_A_NOTE]
                count, first = count + len(odd), first or "".join(odd[:1])
            yield chunk
        if count:
            log.warning(
                "In %s, %d signals have a channel far outside the training range, such as %s. "
                "Do not trust their predictions; empty the cells of a code such as -9999.",
                *(source, count, first),
            )


class SpectrogramScaler(ChannelScaler):
    """Makes log spectrograms, [channels * bands, frames], of the scaled channels."""

    def __init__(self, shape: Shape, domains: int):
        super().__init__(shape, domains)
        self.band_powers = BandPowers(shape[1])

    def views(self, stored: Tensor, augmentations: Collection[str] = ()) -> tuple[Tensor, Tensor]:
        powers = self.band_powers(((stored - self.shift) / self.scale).clamp(-_LOUDEST, _LOUDEST))
        x = _logarithm(powers)
        if not augmentations:
            return x, x
        changed = _logarithm(augment(powers, OF_POWERS, augmentations))
        return x, augment(changed, OF_LOG_POWERS, augmentations)


def _logarithm(powers: Tensor) -> Tensor:
    floor = _FLOOR * powers.mean((2, 3), keepdim=True) + 1e-10
    return (powers + floor).log().flatten(1, 2) / 2
