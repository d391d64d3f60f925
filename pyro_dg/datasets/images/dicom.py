"""Single-frame DICOM files, as images in the scanner's own units. Needs the extra `dicom`."""

import struct
from collections.abc import Collection, Sequence
from contextlib import suppress
from importlib.util import find_spec
from typing import IO, TYPE_CHECKING

import numpy as np
from PIL import Image

from pyro_dg.datasets.images.limits import require_readable_size
from pyro_dg.datasets.images.windows import PADDING
from pyro_dg.datasets.layouts.records import Unreadable
from pyro_dg.datasets.storage.listing import READ_ERRORS, File
from pyro_dg.datasets.storage.suffixes import DICOM_SUFFIXES

if TYPE_CHECKING:
    from pydicom import Dataset

_LIBRARIES = ("pydicom", "pylibjpeg", "libjpeg", "openjpeg", "gdcm", "jpeg_ls")
_DAMAGE = (
    *READ_ERRORS,
    struct.error,
    LookupError,
    MemoryError,  # from a damaged length
    OverflowError,
    RuntimeError,
    TypeError,
    ValueError,
)
"""What pydicom raises on a damaged header, besides its own errors."""


def installed_libraries() -> list[str]:
    """The libraries that decide which files can be read, for the key of a cached verdict."""
    return [name for name in _LIBRARIES if find_spec(name)]


def has_signature(stream: IO[bytes]) -> bool:
    start = stream.read(132)
    stream.seek(0)
    return start[128:] == b"DICM"


def is_scan(file: File) -> bool:
    """Whether a file is meant as a DICOM image. Scanners give theirs a number, or no suffix."""
    if file.suffix not in DICOM_SUFFIXES and file.suffix[1:].isalpha():
        return False
    with suppress(*READ_ERRORS), file.open() as stream:
        if has_signature(stream):
            return not _is_document(stream)
    return file.suffix in DICOM_SUFFIXES


def unknown_tags(keywords: Collection[str]) -> list[str]:
    if not (keywords and find_spec("pydicom")):
        return []
    from pydicom.datadict import keyword_dict

    return sorted(keyword for keyword in keywords if keyword not in keyword_dict)


def tag_values(file: File, keywords: Sequence[str]) -> list[str]:
    """With "" for a tag that it lacks."""
    with _passing_over_damage(), file.open() as stream:
        from pydicom import dcmread

        header = dcmread(stream, force=True, stop_before_pixels=True, specific_tags=list(keywords))
        return [str(header.get(keyword) or "").strip() for keyword in keywords]
    return [""] * len(keywords)


def read_scan(stream: IO[bytes], *, hides_padding: bool = True) -> Image.Image:
    """The image, rescaled and with high values bright. Its own display window is not applied."""
    if not find_spec("pydicom"):
        raise Unreadable("a DICOM file, which needs pydicom: run pip install pydicom")
    from pydicom.pixels import apply_color_lut

    scan = _parsed(stream)
    _require_one_frame(scan)
    _require_decoder(scan)
    stored = scan.pixel_array  # pydicom turns YBR into RGB
    if stored.ndim > 2 + (scan.SamplesPerPixel > 1):
        raise _several_frames(len(stored))
    if scan.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(stored, scan)[..., :3]
        return _in_bytes(colours, 8 * colours.itemsize)
    if stored.ndim == 3:
        return _in_bytes(stored, scan.BitsStored)
    values = _grey(stored, scan)
    if hides_padding:
        values[_is_padding(stored, scan)] = 0 if values.dtype == np.uint8 else PADDING
    return Image.fromarray(values)


def _passing_over_damage() -> suppress:
    """A damaged file, or a missing pydicom, is named when the image is read."""
    if not find_spec("pydicom"):
        return suppress(ImportError, *_DAMAGE)
    from pydicom.errors import BytesLengthException, InvalidDicomError

    return suppress(BytesLengthException, InvalidDicomError, *_DAMAGE)


def _is_document(stream: IO[bytes]) -> bool:
    """Whether it is a DICOMDIR, a dose report or the like, which come along with the images."""
    with _passing_over_damage():
        from pydicom import dcmread

        header = dcmread(stream, stop_before_pixels=True, specific_tags=["Rows"])
        sop_class = header.file_meta.get("MediaStorageSOPClassUID")
        return "Rows" not in header and "Image" not in getattr(sop_class, "name", "Image")
    return False


def _parsed(stream: IO[bytes]) -> "Dataset":
    from pydicom import dcmread, uid

    scan = dcmread(stream, force=True)  # Old scanners write neither signature nor file header.
    if "TransferSyntaxUID" not in scan.file_meta:
        scan.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    return scan


def _require_one_frame(scan: "Dataset") -> None:
    if not any(f"{width}PixelData" in scan for width in ("", "Float", "DoubleFloat")):
        raise Unreadable("a DICOM file without an image: a report, or a truncated copy")
    if (frames := int(scan.get("NumberOfFrames") or 1)) > 1:
        raise _several_frames(frames)
    require_readable_size(scan.Columns, scan.Rows)


def _require_decoder(scan: "Dataset") -> None:
    from pydicom import uid
    from pydicom.pixels import get_decoder

    syntax = scan.file_meta.TransferSyntaxUID
    decoder = get_decoder(syntax)
    is_deep_jpeg = syntax == uid.JPEGExtended12Bit and scan.BitsStored > 8  # beyond Pillow
    if not decoder.is_available or (is_deep_jpeg and "pylibjpeg" not in decoder.available_plugins):
        raise Unreadable(
            f'compressed as {syntax.name}, which needs a decoder: run pip install "pylibjpeg[all]"'
        )


def _several_frames(count: int) -> Unreadable:
    return Unreadable(
        f"a DICOM file of {count} frames, and only single frames are read: save each frame as a "
        "file of its own, in DICOM or as 16-bit PNG"
    )


def _is_padding(stored: np.ndarray, scan: "Dataset") -> np.ndarray:
    width = {"f": "Float", "d": "DoubleFloat"}.get(stored.dtype.char, "")
    tagged = (scan.get(f"{width}PixelPadding{end}") for end in ("Value", "RangeLimit"))
    # Writers confuse signed and unsigned here, so the pixels' own type decides.
    ends = np.array([end for end in tagged if isinstance(end, int | float)]).astype(stored.dtype)
    if not len(ends):
        return np.zeros(stored.shape, bool)
    return (ends.min() <= stored) & (stored <= ends.max())


def _grey(stored: np.ndarray, scan: "Dataset") -> np.ndarray:
    from pydicom.pixels import apply_modality_lut

    # The "enhanced" kinds of file keep their rescaling in a nested group.
    groups = [
        *scan.get("PerFrameFunctionalGroupsSequence", ()),
        *scan.get("SharedFunctionalGroupsSequence", ()),
    ]
    nested = (item for g in groups for item in g.get("PixelValueTransformationSequence", ()))
    rescaling = next(nested, scan)

    def rescaled(values: np.ndarray) -> np.ndarray:
        if scan.get("ModalityLUTSequence"):
            return apply_modality_lut(values, scan).astype(float)
        slope, intercept = rescaling.get("RescaleSlope"), rescaling.get("RescaleIntercept")
        return values * float(slope or 1) + float(intercept or 0)

    values = rescaled(stored)
    if scan.PhotometricInterpretation == "MONOCHROME1":
        # Mirrored in the range that the bits allow: an image's own would differ from scan to scan.
        lowest = -(2 ** (scan.BitsStored - 1)) if scan.PixelRepresentation else 0
        values = rescaled(np.array([lowest, lowest + 2**scan.BitsStored - 1])).sum() - values
    is_in_bytes = stored.dtype == np.uint8 and rescaled(np.array([0, 255])).tolist() == [0, 255]
    return values.astype(np.uint8 if is_in_bytes else np.float32)


def _in_bytes(colours: np.ndarray, bits: int) -> Image.Image:
    return Image.fromarray(np.rint(colours * (255 / (2**bits - 1))).astype(np.uint8))
