"""TIFF files of measurements: any depth, planar or not, with any number of bands."""

import struct
from io import BytesIO
from itertools import chain
from typing import IO

import numpy as np
from PIL import Image, UnidentifiedImageError
from tifffile import EXTRASAMPLE, FILETYPE, PHOTOMETRIC, SAMPLEFORMAT, TiffFile, TiffPage

from pyro_dg.datasets.images.bands import Bands, holds_data
from pyro_dg.datasets.images.limits import VOLUME, require_readable_size
from pyro_dg.datasets.layouts.records import Unreadable

_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_COLOUR_BANDS: dict[int, int] = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.RGB: 3,
}
_ALPHAS: dict[tuple[int, int], str] = {
    (EXTRASAMPLE.UNASSALPHA, 2): "LA",
    (EXTRASAMPLE.ASSOCALPHA, 2): "La",
    (EXTRASAMPLE.UNASSALPHA, 4): "RGBA",
    (EXTRASAMPLE.ASSOCALPHA, 4): "RGBa",
}


def has_signature(stream: IO[bytes]) -> bool:
    start = stream.read(4)
    stream.seek(0)
    return start in _SIGNATURES


def open_tiff(stream: IO[bytes]) -> TiffFile:
    # These formats describe sets of files, whose other members tifffile would open.
    return TiffFile(stream, name="", is_ome=False, is_mmstack=False, is_ndtiff=False)


def read_picture(stream: IO[bytes]) -> Image.Image | Bands:
    with open_tiff(stream) as tiff:
        page = _main_page(tiff)
        if _is_stack(tiff, page):
            raise Unreadable(VOLUME)
        return read_page(stream, tiff, page, page.tags.valueof("GDAL_NODATA"))


def read_page(
    stream: IO[bytes], tiff: TiffFile, page: TiffPage, no_data: str | None
) -> Image.Image | Bands:
    """All its bands, or an image if it is an ordinary one."""
    require_readable_size(page.imagewidth, page.imagelength * -(-page.samplesperpixel // 4))
    if page.imagedepth > 1:
        raise Unreadable(VOLUME)
    if _is_ordinary(page, has_gaps=no_data is not None):
        return _with_pillow(stream, tiff, page)
    if page.dtype is not None and page.dtype.kind == "c":
        raise Unreadable("of complex numbers: save their magnitude")
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    values = planes.transpose(1, 2, 0, 3).reshape(*planes.shape[1:3], -1)
    values = _upright(values, page.tags.valueof("Orientation", 1))
    is_gap = no_data is not None and values == float(no_data.replace(",", "."))
    values = _with_high_values_bright(values, page)
    if values.dtype == np.uint8:
        if isinstance(is_gap, np.ndarray):  # In one band alone, 255 is just a full colour.
            colours = slice(-1 if _alpha_mode(page) else None)
            values[is_gap[..., colours].all(axis=-1), colours] = 0
        return _with_alpha(values, page)
    return _with_alpha(values, page)._replace(values=np.where(is_gap, np.nan, _as_floats(values)))


def _is_picture(page: TiffPage) -> bool:
    return not page.subfiletype & (FILETYPE.REDUCEDIMAGE | FILETYPE.MASK)


def _main_page(tiff: TiffFile) -> TiffPage:
    """The first that is no thumbnail and no mask. A camera puts it below its thumbnail."""
    first = tiff.pages.first
    pages = (page.keyframe for page in chain([first], first.pages or (), tiff.pages))
    return next((page for page in pages if page and _is_picture(page)), first)


def _is_stack(tiff: TiffFile, main: TiffPage) -> bool:
    if len(tiff.pages) == 1:  # ImageJ may describe one frame, and let the others follow it.
        return any(series.size > series.keyframe.size for series in tiff.series)
    size = main.imagewidth, main.imagelength
    others = (page.keyframe for page in tiff.pages if page.offset != main.offset)
    return any(p and _is_picture(p) and (p.imagewidth, p.imagelength) == size for p in others)


def _is_ordinary(page: TiffPage, *, has_gaps: bool) -> bool:
    """Whether it is such as 8-bit RGB, CMYK or a palette, whose colours Pillow converts."""
    bands = _COLOUR_BANDS.get(page.photometric)
    is_beyond_pillow = page.parent.is_bigtiff and page.parent.byteorder == ">"
    if bands and (has_gaps or is_beyond_pillow) and page.bitspersample == 8:
        return False
    is_in_bytes = np.max(page.bitspersample) <= 8 and page.sampleformat == SAMPLEFORMAT.UINT
    return bands is None or (is_in_bytes and page.samplesperpixel == bands)


def _with_pillow(stream: IO[bytes], tiff: TiffFile, page: TiffPage) -> Image.Image:
    stream.seek(0)
    if page.offset != tiff.pages.first.offset:
        # Pillow cannot seek to every page, so point a copy's header at this one.
        content = bytearray(stream.read())
        struct.pack_into(tiff.tiff.offsetformat, content, tiff.tiff.offsetsize, page.offset)
        stream = BytesIO(content)
    try:
        return Image.open(stream, formats=["TIFF"])
    except UnidentifiedImageError as error:
        colours, packing = (getattr(t, "name", t) for t in (page.photometric, page.compression))
        raise Unreadable(
            f"a kind of TIFF that is not read ({page.bitspersample}-bit {colours}, compression "
            f"{packing}): save it as plain grey or RGB"
        ) from error


def _upright(values: np.ndarray, orientation: int) -> np.ndarray:
    values = values.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else values
    values = values[::-1] if orientation in (3, 4, 7, 8) else values
    return values[:, ::-1] if orientation in (2, 3, 6, 7) else values


def _with_high_values_bright(values: np.ndarray, page: TiffPage) -> np.ndarray:
    if page.photometric != PHOTOMETRIC.MINISWHITE:
        return values
    top = {"u": 2**page.bitspersample - 1, "i": -1, "f": 1}[values.dtype.kind]
    return np.dstack([top - values[..., 0], values[..., 1:]])


def _as_floats(values: np.ndarray) -> np.ndarray:
    """In 32 bits, unless that would round them."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    return single if np.array_equal(single, values, equal_nan=True) else values.astype(float)


def _alpha_mode(page: TiffPage) -> str | None:
    """Pillow's mode, if the tags call the last band alpha. Old programs leave that tag out."""
    if page.samplesperpixel != _COLOUR_BANDS[page.photometric] + 1:
        return None
    (meaning,) = page.extrasamples or (EXTRASAMPLE.UNASSALPHA,)
    return _ALPHAS.get((meaning, page.samplesperpixel))


def _with_alpha(values: np.ndarray, page: TiffPage) -> Bands:
    last = values[..., -1]
    opaque = 1 if last.dtype.kind in "fb" else np.iinfo(last.dtype).max
    if (mode := _alpha_mode(page)) is None:
        is_filler = values.shape[-1] == 4 and (last == opaque).all()
        return Bands(values, "RGBA" if is_filler else None)
    is_cut_out = last.max() == opaque and np.isin(last, (0, opaque)).mean() >= 0.5
    return Bands(values, mode, mode.endswith("a") or bool(is_cut_out), holds_data(last, opaque))
