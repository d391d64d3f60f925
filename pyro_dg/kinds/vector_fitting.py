"""Choosing each feature's scaling from its training values, so that no few cells decide it."""

import re
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from pyro_dg.datasets.examples import UNKNOWN

LIMIT = 5.0
"""In deviations. No scaled value lies further out."""
WIDEST = float(np.finfo(np.float32).max)
_REACH = 10
"""A value is wild if it lies this many times further out than the others."""
_MOST_CODES = 3
_MOST_STRAY = 0.05
_NINES = re.compile(r"-?9{2,}(\.9+)?")
_MOST_GRADES = 5
_TRIMMED = 0.005
_QUANTILES = (np.arange(128) + 0.5) / 128
# In nats a value: by how much a curve must bring a feature nearer to a normal distribution.
_LEAST_GAIN = 0.02
_LEAST_GAIN_OFF_CENTRE = 0.1
_LONG_TAIL = 30
"""The largest values as a multiple of the median, which no rectified unit reaches."""
_TELLING_GAP = 3.0
_TELLING_LEVEL = 1e-3


class Scaling(NamedTuple):
    """Of one feature: `(curve(x) - shift) / scale`, within `limit`, or `fill` if x is missing."""

    shift: float = 0.0
    scale: float = 1.0
    centre: float = 0.0
    knee: float = 0.0
    """The curve is `asinh((x - centre) / knee)`, a logarithm far from the centre. 0 for none."""
    limit: float = WIDEST
    lowest: float = -WIDEST
    highest: float = WIDEST
    """Values outside these two count as missing."""
    fill: float = 0.0

    def curve(self, x: np.ndarray) -> np.ndarray:
        return np.arcsinh((x - self.centre) / self.knee) if self.knee else x


def fit_scaling(x: np.ndarray, y: np.ndarray, d: np.ndarray, *, is_activation: bool) -> Scaling:
    """`is_activation` marks a rectified unit, whose small values a logarithm must not blow up."""
    values = np.sort(x[np.isfinite(x)])
    values, lowest, highest = _without_codes(values) if len(values) else (values, -WIDEST, WIDEST)
    if not len(values):
        return Scaling(limit=0.0)
    if values[-1] - values[0] <= 1e-7 * abs(values[0]):
        scaling = Scaling(shift=values[0], limit=0.0, lowest=values[0], highest=values[-1])
    else:
        scaling = _best_curve(values, is_activation)
        curved = scaling.curve(values)
        edge = int(np.ceil(_TRIMMED * len(values))) if len(values) >= 20 else 0
        if curved[edge] < curved[-1 - edge]:
            curved = curved.clip(curved[edge], curved[-1 - edge])
        low, high = _reach(values, scaling)
        scaling = scaling._replace(
            shift=curved.mean(),
            scale=curved.std(),
            limit=LIMIT,
            lowest=max(low, lowest),
            highest=min(high, highest),
        )
    is_gap = ~((x >= scaling.lowest) & (x <= scaling.highest))
    return scaling._replace(fill=_fill(scaling.curve(x), is_gap, y, d) if is_gap.any() else 0.0)


def _without_codes(values: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Sorted values without codes such as -9999 and stray cells, and bounds that keep those out."""
    bounds, count = [-WIDEST, WIDEST], len(values)
    for turn, side in enumerate((0, 1, 0, 1)):  # one end's codes may hide those of the other
        if turn == 2 and len(values) == count:
            break
        outwards = values[::-1] * -1 if side == 0 else values
        if (last := _last_real(outwards)) < len(values) - 1:
            between = (outwards[last] + outwards[last + 1]) / 2
            bounds[side] = between if side else -between
            values = values[: last + 1] if side else values[-last - 1 :]
    return values, bounds[0], bounds[1]


def _last_real(values: np.ndarray) -> int:
    """Where sorted values end, if up to three distinct ones stand far apart at the top."""
    ends = np.flatnonzero(np.append(np.diff(values) > 0, True))
    for place in range(max(len(ends) - 1 - _MOST_CODES, 1), len(ends) - 1):
        last, code = ends[place], values[ends[place + 1]]
        gap, others = code - values[last], len(values) - 1 - last
        # The lowest values may be codes too.
        span = values[last] - values[ends[min(_MOST_CODES, place // 10)]]
        # Several common values are a feature's settings, such as loads of 50 and 100.
        are_settings = place < len(ends) - 2 and others > max(
            _MOST_CODES, _MOST_STRAY * len(values)
        )
        is_stray = gap > _REACH * span and (others < last or place >= 20) and not are_settings
        is_nines = gap > span / 2 and _NINES.fullmatch(f"{code:.7g}")
        if is_stray or is_nines:
            return last
    return len(values) - 1


def _best_curve(values: np.ndarray, is_activation: bool) -> Scaling:
    """None, one for skewed values or one for two long tails: whichever makes them most normal."""
    sample = values[(_QUANTILES * len(values)).astype(int)]
    if len(np.unique(sample)) <= 2 or np.count_nonzero(np.diff(values)) < _MOST_GRADES:
        return Scaling()

    def bent(centre: float, share_below_knee: float) -> Scaling:
        sizes = np.sort(np.abs(sample[sample != centre] - centre))
        return Scaling(centre=centre, knee=sizes[int(share_below_knee * len(sizes))])

    def gain(scaling: Scaling) -> float:
        slopes = 1 / np.hypot(sample - scaling.centre, scaling.knee)
        return np.log(sample.std() / scaling.curve(sample).std()) + np.log(slopes).mean()

    if is_activation and sample[-2] < _LONG_TAIL * bent(0.0, 0.5).knee:
        return Scaling()
    skewed, two_tailed = bent(0.0, 0.1), bent(sample[len(sample) // 2], 0.5)
    margins = (0, gain(skewed) - _LEAST_GAIN, gain(two_tailed) - _LEAST_GAIN_OFF_CENTRE)
    return (Scaling(), skewed, two_tailed)[int(np.argmax(margins))]


def _reach(values: np.ndarray, scaling: Scaling) -> tuple[float, float]:
    """How far a real value may lie. A long tail may go on for as long again, on its curve."""
    least, middle, most = values[[0, len(values) // 2, -1]]
    low = least - _REACH * max(middle - least, 0 if middle > least else most - least)
    high = most + _REACH * max(most - middle, 0 if most > middle else most - least)
    if scaling.knee:
        start, end = scaling.curve(values[[0, -1]])
        beyond = np.clip([1.5 * start - end / 2, 1.5 * end - start / 2], -100, 100)
        far_low, far_high = scaling.centre + scaling.knee * np.sinh(beyond)
        low, high = min(low, far_low) if least < scaling.centre else low, max(high, far_high)
    return max(low, -WIDEST / 2), min(high, WIDEST / 2)


def _fill(curved: np.ndarray, is_gap: np.ndarray, y: np.ndarray, d: np.ndarray) -> float:
    """The mean; or, where gaps tell of the class, a value beyond the edge, for a network to see.

    One site's habits say nothing of a new one. So gaps are compared within each domain, and must
    still tell with any one domain left out.
    """
    curved, is_gap, y, d = (array[y != UNKNOWN] for array in (curved, is_gap, y, d))
    if not is_gap.any() or is_gap.all():
        return 0.0
    sites, classes = (np.unique(codes, return_inverse=True)[1] for codes in (d, y))
    surplus = is_gap - (np.bincount(sites, is_gap) / np.bincount(sites))[sites]
    cells = np.zeros((3, sites.max() + 1, classes.max() + 1))
    for sums, values in zip(cells, (1, surplus, surplus**2), strict=True):
        np.add.at(sums, (sites, classes), values)
    counts, by_class, squares = cells.sum(1, keepdims=True) - (cells if sites.any() else 0)
    variance = np.maximum(squares.sum(1) / counts.sum(1), 1e-12)
    chi_square = (by_class**2 / np.maximum(counts, 1)).sum(1) / variance
    if not chdtrc(classes.max(), chi_square.min()) < _TELLING_LEVEL:
        return 0.0
    # On the side where the classes with many gaps have their values.
    known = curved[~is_gap]
    leaning = (by_class.sum(0) / counts.sum(0))[classes[~is_gap]] @ (known - known.mean())
    return _TELLING_GAP if leaning >= 0 else -_TELLING_GAP
