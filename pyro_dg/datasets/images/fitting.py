"""The size, bands and window of image files, where the settings leave them open."""

from contextlib import suppress

import numpy as np

from pyro_dg.datasets.images import pixels
from pyro_dg.datasets.images.files import ImageFiles, value_ranges
from pyro_dg.datasets.images.schema import ImageSchema
from pyro_dg.datasets.images.threads import quiet_decoders
from pyro_dg.datasets.images.window_fitting import fit_window, require_readable_test
from pyro_dg.datasets.layouts.records import Unreadable, source_rows, with_strata
from pyro_dg.datasets.splitting.settings import SplitSettings
from pyro_dg.errors import InputError

_MOST_SOFT_ALPHAS = 0.1
"""In a larger share of the images, a band that is tagged as alpha but seldom opaque is data."""


def fit_files(images: ImageFiles, draft: ImageSchema, split: SplitSettings) -> ImageSchema:
    """They follow from the source images alone."""
    sources = np.array(source_rows(images.items, split))
    headers = images.headers[sources]
    side = draft.image_size or pixels.default_side(set(headers[["width", "height"]].tolist()))
    bands = _bands(headers, draft)
    _require_bands(images, bands)
    channels = draft.channels_for(bands) or _grey_or_colour(images, sources, draft)
    schema = draft.updated(
        image_size=side, channels=channels, bands=bands, shape=(channels, side, side)
    )

    ranges = value_ranges(images, schema)
    records = with_strata([images.items[row] for row in sources], draft)
    schema = fit_window(ranges[sources], records, schema)
    if not draft.window:
        test = np.setdiff1d(np.arange(len(ranges)), sources)
        require_readable_test(ranges[test], [images.items[row] for row in test], schema)
    return schema


def _bands(headers: np.ndarray, draft: ImageSchema) -> tuple[int, ...]:
    """All of them, unless grey or colour holds all that there is, or is asked for."""
    if draft.bands or draft.channels in (1, 3):
        return draft.bands
    has_data_alpha = headers["alpha_is_data"]
    counts = headers["bands"][headers["bands"] > 3].tolist()
    if has_data_alpha.mean() > _MOST_SOFT_ALPHAS:
        counts += (headers["bands"][has_data_alpha] + 1).tolist()
    return tuple(range(1, (draft.channels or max(counts, default=0)) + 1))


def _require_bands(images: ImageFiles, bands: tuple[int, ...]) -> None:
    counts = images.headers["bands"] + images.headers["has_alpha"]
    if bands and (fewest := counts.min()) < max(bands):
        files = images.files
        cure = "channels=3" if fewest <= 3 else f"bands={','.join(map(str, range(1, fewest + 1)))}"
        raise InputError(
            f"Band {max(bands)} is to be read, but {files[counts.argmin()].path} has only "
            f"{fewest}, and no image has over {counts.max()}. Give all images the same bands, or "
            f"read those that all have with --set {cure}."
        )


def _grey_or_colour(images: ImageFiles, sources: np.ndarray, draft: ImageSchema) -> int:
    candidates, files = sources[~images.headers["grey"][sources]].tolist(), images.files

    def is_coloured(row: int) -> bool:
        with suppress(Unreadable):  # It is named along with the others when all are decoded.
            return pixels.has_colour(draft.decoder.decode(files[row]))
        return False

    def fill(answer: np.ndarray) -> None:
        with quiet_decoders():
            answer[0] = any(map(is_coloured, candidates))

    return 3 if images.cached(f"colour in {candidates}", draft, (1,), bool, fill)[0] else 1
