"""The images that no decoder reads."""

from pyro_dg.datasets.layouts.records import Unreadable

MOST_PIXELS = 150_000_000
TOO_LARGE = f"over the limit of {MOST_PIXELS:,} pixels: shrink it, or cut it into tiles"
VOLUME = "a volume or a stack of frames, which is not read: export 2-D slices as PNG or TIFF"


def require_readable_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise Unreadable(TOO_LARGE)
