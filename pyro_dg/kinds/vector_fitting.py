"""Choosing each feature's scaling from its training values, so that no few cells decide it."""

import re
from typing import NamedTuple

import numpy as np

from pyro_dg.datasets.association import p_of_class, surplus_in_domain
from pyro_dg.datasets.examples import UNKNOWN

LIMIT = 5.0
"""In deviations. No scaled value lies further out."""
WIDEST = float(np.finfo(np.float32).max)
LARGEST_REAL = 1e36
"""Beyond it lie the fill values of netCDF and of raster files."""
CODE_SLOTS = 8
_USUAL_CODES = (-999.0, -9999.0, -99.0, -99999.0, -999.9, -99.9, -999.25, -32768.0)
"""A new site may use these, though no source did."""
_INTEGER_LIMITS = (-32768, -32767, 32767, 65535, -(2**31))
_REACH = 10
"""A value is far if it lies this many times further out than the others."""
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
_INFORMATIVE_GAP_FILL = 3.0
"""In standard deviations from the mean: what stands in for gaps that tell of the class."""
_TELLING_LEVEL = 1e-3


class Scaling(NamedTuple):
    """Of one feature: `(curve(x - origin) - shift) / scale` within `limit`, or `fill` for a gap."""

    origin: float = 0.0
    """A large offset, which is taken off before float32 could round the rest away."""
    shift: float = 0.0
    scale: float = 1.0
    centre: float = 0.0
    knee: float = 0.0
    """The curve is `asinh((x - centre) / knee)`, a logarithm far from the centre. 0 for none."""
    limit: float = WIDEST
    lowest: float = -WIDEST
    highest: float = WIDEST
    """Values outside these two are far from all that training has seen."""
    keeps_far: float = 0.0
    """1 if a far value is clipped, and 0 if it counts as missing."""
    fill: float = 0.0

    def curve(self, x: np.ndarray) -> np.ndarray:
        return np.arcsinh((x - self.centre) / self.knee) if self.knee else x


def fit_scaling(
    x: np.ndarray, y: np.ndarray, d: np.ndarray, *, origin: float, is_activation: bool
) -> tuple[Scaling, np.ndarray]:
    """With the values that mean "missing", filled up to `CODE_SLOTS` with `LARGEST_REAL`.

    `is_activation` marks a rectified unit, whose small values a logarithm must not blow up.
    """
    x = np.where(np.abs(x) < LARGEST_REAL, x, np.nan)
    values, strays = _without_strays(np.sort(x[~np.isnan(x)]))
    if not len(values):
        return Scaling(limit=0.0, keeps_far=1.0), np.full(CODE_SLOTS, LARGEST_REAL)
    scaling = _of_usual_values(values - origin, is_activation)._replace(origin=origin, keeps_far=1)
    seen, counts = np.unique(strays, return_counts=True)
    is_code = np.array([_is_code(stray, x, y, d) for stray in seen], bool)
    is_gap = np.isnan(x) | np.isin(x, seen[is_code])
    # A reading that recurs is no news when it comes again.
    recurring = seen[~is_code & (counts > 1)] - origin
    scaling = scaling._replace(
        lowest=recurring.min(initial=scaling.lowest), highest=recurring.max(initial=scaling.highest)
    )
    unseen = [c for c in _USUAL_CODES if c - origin < scaling.lowest and c not in seen]
    codes = np.array([*seen[is_code], *unseen, *[LARGEST_REAL] * CODE_SLOTS][:CODE_SLOTS])
    if is_gap.any():
        curved = scaling.curve(x.clip(values[0], values[-1]) - origin)
        scaling = scaling._replace(fill=_fill(curved, is_gap, y, d))
    return scaling, codes


def _of_usual_values(values: np.ndarray, is_activation: bool) -> Scaling:
    if values[-1] - values[0] <= 1e-7 * abs(values[0]):
        return Scaling(shift=values[0], limit=0.0, lowest=values[0], highest=values[-1])
    scaling = _best_curve(values, is_activation)
    curved = scaling.curve(values)
    edge = int(np.ceil(_TRIMMED * len(values))) if len(values) >= 20 else 0
    if curved[edge] < curved[-1 - edge]:
        curved = curved.clip(curved[edge], curved[-1 - edge])
    lowest, highest = _reach(values, scaling)
    return scaling._replace(
        shift=curved.mean(), scale=curved.std(), limit=LIMIT, lowest=lowest, highest=highest
    )


def _is_code(stray: float, x: np.ndarray, y: np.ndarray, d: np.ndarray) -> bool:
    """A value such as -999 means "missing", unless it tells of the class, as a ceiling may."""
    if not (_NINES.fullmatch(f"{stray:.7g}") or stray in _USUAL_CODES + _INTEGER_LIMITS):
        return False
    # A negative one is hardly ever a reading, so one site's habit must not decide.
    return p_of_class(x == stray, y, d, without_any_domain=stray < 0) >= _TELLING_LEVEL


def _without_strays(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sorted values without the few that stand far apart, such as -9999, and those."""
    start, end = 0, len(values)
    for turn in range(4):  # one end's strays may hide those of the other
        if start == end or (turn == 2 and end - start == len(values)):
            break
        if turn % 2:
            end = start + _last_real(values[start:end]) + 1
        else:
            start = end - _last_real(-values[start:end][::-1]) - 1
    return values[start:end], np.r_[values[:start], values[end:]]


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
    """Where far values begin. A long tail may go on for as long again, on its curve."""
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
    if p_of_class(is_gap, y, d, without_any_domain=True) >= _TELLING_LEVEL:
        return 0.0
    # On the side where the classes with many gaps have their values.
    curved, is_gap, y, d = (array[y != UNKNOWN] for array in (curved, is_gap, y, d))
    gaps_by_class = np.bincount(y, surplus_in_domain(is_gap, d)) / np.maximum(np.bincount(y), 1)
    known = curved[~is_gap]
    leaning = gaps_by_class[y[~is_gap]] @ (known - known.mean())
    return _INFORMATIVE_GAP_FILL if leaning >= 0 else -_INFORMATIVE_GAP_FILL
