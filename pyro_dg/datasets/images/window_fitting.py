"""The default window: one for all images if it keeps their contrast, or else the nearest to it."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from pyro_dg.datasets.examples import indices_by
from pyro_dg.datasets.images import faults
from pyro_dg.datasets.images.schema import ImageSchema
from pyro_dg.datasets.images.windows import Window, alters_bytes, full_scale, window_for
from pyro_dg.datasets.layouts.records import Record
from pyro_dg.errors import InputError

_SLIVER = 1 / 16
"""A band that fills less of the window of all bands would keep under 16 grey levels."""
_MOST_OUTLIERS = 0.05
_MOST_FLATTENED = 1 / 3
_USUAL = 0.01
_CHANCE = 0.05
_LEAST_EXPLAINED = 0.1


def fit_window(ranges: np.ndarray, sources: Sequence[Record], draft: ImageSchema) -> ImageSchema:
    """`ranges` are those of the `sources`, as `faults` has them."""
    is_deep = faults.is_deep(ranges)
    if not is_deep.any():
        return draft
    ranges, deep = ranges[is_deep], list(compress(sources, is_deep))
    if not (draft.window or draft.window_per_image):
        windows = _windows(ranges)
        if _flattens(windows, ranges, deep):
            windows, draft = _mended(windows, ranges, deep, draft)
        # Only `window` is applied to 8-bit images too.
        if len(windows) == 1 and (is_deep.all() or not alters_bytes(windows[0])):
            draft = draft.updated(window=windows[0])
        else:
            draft = draft.updated(band_windows=windows)
    shown = faults.found(ranges, draft).items()
    return draft.updated(usual_faults=tuple(name for name, has in shown if has.mean() >= _USUAL))


def require_readable_test(ranges: np.ndarray, test: Sequence[Record], schema: ImageSchema) -> None:
    """The test has no say in a default window, so the user must choose one that suits it too."""
    if (flags := faults.flags(ranges, schema)) is None:
        return
    if not (schema.window or schema.band_windows):
        if len(set(_scales(ranges[flags != ""]))) > 1:
            raise InputError(
                f"No training image has over 8 bits, but test images such as "
                f"{test[np.flatnonzero(flags != '')[0]].file.path} do. Say which of their values "
                "are black and white, as in --set window=0,4095."
            )
        return
    for rows in indices_by(np.array([record.domain for record in test])):
        if 2 * len(flagged := rows[flags[rows] != ""]) > len(rows):
            low, high = _extent(ranges[flagged])
            raise InputError(
                f"{len(flagged):,} test images, such as {test[flagged[0]].file.path}, have values "
                f"from {low:g} to {high:g}, and come out black, white or flat in the window of "
                "the training images. If they are on another scale, use --set "
                "window_per_image=true. If not, choose one for all with --set window=LOW,HIGH."
            )


def _windows(ranges: np.ndarray) -> tuple[Window, ...]:
    """One for all bands, unless they are in different units."""
    low, high = shared = window_for(*_extent(ranges))
    extents = [_extent(ranges[:, [band]]) for band in range(ranges.shape[1])]
    if any(0 < top - bottom < _SLIVER * (high - low) for bottom, top in extents):
        return tuple(window_for(*extent) for extent in extents)
    return (shared,)


def _mended(
    windows: tuple[Window, ...], ranges: np.ndarray, records: list[Record], draft: ImageSchema
) -> tuple[tuple[Window, ...], ImageSchema]:
    """Without any window, an image is scaled by its bits, or by its range if the schema says so."""
    floors, peaks = np.fmin.reduce(ranges[..., 0], 1), np.fmax.reduce(ranges[..., 2], 1)
    is_inlier = (floors >= np.quantile(floors, _MOST_OUTLIERS, method="lower")) & (
        peaks <= np.quantile(peaks, 1 - _MOST_OUTLIERS, method="higher")
    )
    if is_inlier.any() and not _flattens(narrow := _windows(ranges[is_inlier]), ranges, records):
        return narrow, draft

    domains = indices_by(np.array([record.domain for record in records]))
    if len(domains) > 1 and all(_fill_one_scale(ranges[rows]) for rows in domains):
        return (), draft

    labels = np.array([record.label for record in records])
    if draft.window_per_image is False or _tells_the_class(peaks, labels, domains):
        return windows, draft
    return (), draft.updated(window_per_image=True)


def _tells_the_class(brightness: np.ndarray, labels: np.ndarray, domains: list[np.ndarray]) -> bool:
    """Then it must stay comparable from image to image."""
    from scipy.stats import kruskal, rankdata

    ranks = np.empty(len(labels))
    for rows in domains:
        ranks[rows] = rankdata(brightness[rows]) / (len(rows) + 1)
    by_class = [ranks[rows] for rows in indices_by(labels)]
    if len(by_class) < 2 or not np.ptp(ranks):
        return False
    statistic, chance = kruskal(*by_class)
    return chance < _CHANCE and statistic > _LEAST_EXPLAINED * len(ranks)


def _flattens(windows: tuple[Window, ...], ranges: np.ndarray, records: list[Record]) -> bool:
    """Whether many images lose their contrast, or most of a domain's. A few may just be empty."""
    is_poor = _is_poor(windows, ranges)
    domains = indices_by(np.array([record.domain for record in records]))
    return is_poor.mean() > _MOST_FLATTENED or any(is_poor[rows].mean() > 0.5 for rows in domains)


def _is_poor(windows: tuple[Window, ...], ranges: np.ndarray) -> np.ndarray:
    found = faults.in_windows(ranges, np.array(windows))
    has_contrast = (ranges[..., 0] < ranges[..., 2]).any(1)
    return has_contrast & (found["dark"] | found["flat"] | found["outside"])


def _fill_one_scale(ranges: np.ndarray) -> bool:
    """As a scanner of 12 bits does, beside one of 16."""
    scales = set(_scales(ranges))
    return len(scales) == 1 and not _is_poor(tuple(scales), ranges).any()


def _scales(ranges: np.ndarray) -> list[Window]:
    return [full_scale(*_extent(one)) for one in ranges]


def _extent(ranges: np.ndarray) -> Window:
    return float(np.fmin.reduce(ranges, None)), float(np.fmax.reduce(ranges, None))
