"""Checked inputs from arrays, tensors and lists."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.precision import exact_dtype
from pyro_dg.datasets.tables.array_files import MOST_UNPACKED_BYTES
from pyro_dg.errors import InputError

_CHUNK_VALUES = 2**22
_LARGEST = np.finfo(np.float32).max
_ROUNDING = 1e-3
"""How far interpolation may have pushed a float pixel out of [0, 1]."""


def by_rank(x: Any, first_row: int = 0) -> Examples:
    """A bare array's examples: vectors if it has two dimensions, or else images."""
    store = _as_store(x, first_row)
    return by_position(store, "vector" if store.ndim == 2 else "image", first_row)


def by_position(store: np.ndarray, kind: str, first_row: int = 0) -> Examples:
    rows = range(first_row, first_row + len(store))
    return Examples.from_names(store, kind, paths=rows)


def is_sparse(values: Any) -> bool:
    return hasattr(values, "tocsr")


def as_numpy(values: Any, what: str) -> np.ndarray:
    """An array, from a tensor on any device too."""
    if is_sparse(values):
        if (size := 4 * math.prod(values.shape)) > MOST_UNPACKED_BYTES:
            raise InputError(
                f"The sparse matrix unpacks to {size / 2**30:,.1f} GiB, above the limit of "
                f"{MOST_UNPACKED_BYTES / 2**30:g} GiB. Reduce its columns, as by TruncatedSVD."
            )
        return values.astype(np.float32).toarray()
    if hasattr(values, "detach"):
        tensor = values.detach().cpu().to_dense()
        is_narrow_float = tensor.is_floating_point() and tensor.element_size() < 4
        return (tensor.float() if is_narrow_float else tensor).numpy()
    if isinstance(values, list | tuple) and values and hasattr(values[0], "detach"):
        values = [as_numpy(value, what) for value in values]
    try:
        return np.asarray(values)
    except ValueError as error:
        raise InputError(
            f"The entries of {what} differ in shape. Bring them to one shape, or give images of "
            'mixed sizes as files or as a torch Dataset, and recordings with kind="signal".'
        ) from error


def _as_store(x: Any, first_row: int = 0) -> np.ndarray:
    """Checked inputs, as uint8 [N, C, H, W] or floats [N, features]."""
    x = as_numpy(x, "x")
    if x.ndim not in (2, 3, 4) or not x.size:
        raise InputError(
            f"x has the shape {list(x.shape)}. Give one or more vectors as [N, features], or 2-D "
            "images as [N, C, H, W], [N, H, W, C] or [N, H, W]."
        )
    if x.ndim == 2:
        return as_floats(x, first_row, has_gaps=True, dtype=exact_dtype(x))
    try:
        return _bytes(_channels_first(x), first_row)
    except InputError as error:
        if x.ndim == 3:
            raise InputError(f'{error} For [N, channels, time], give kind="signal".') from None
        raise


def _channels_first(images: np.ndarray) -> np.ndarray:
    if images.ndim == 3:
        return images[:, None]
    if images.shape[1] in (1, 3):
        return images
    if images.shape[3] in (1, 3):
        return images.transpose(0, 3, 1, 2)
    # Other bands lie on the axis that leaves a square, or else on the shorter one.
    _, first, middle, last = images.shape
    are_first = middle == last or (first != middle and first <= last)
    return images if are_first else images.transpose(0, 3, 1, 2)


def _chunks(x: np.ndarray) -> Iterator[slice]:
    step = max(1, _CHUNK_VALUES // x[0].size)
    return (slice(start, start + step) for start in range(0, len(x), step))


def _check_finite(x: np.ndarray, first_row: int, has_gaps: bool = False) -> None:
    for chunk in _chunks(x):
        is_bad = np.abs(x[chunk]) > _LARGEST if has_gaps else ~np.isfinite(x[chunk])
        if is_bad.any():
            row, *rest = np.argwhere(is_bad)[0].tolist()
            value = x[chunk][(row, *rest)]
            column = f", column {rest[0]}" if x.ndim == 2 else ""
            raise InputError(
                f"x holds {'NaN' if np.isnan(value) else 'an infinite value'} in example "
                f"{first_row + chunk.start + row}{column}. Fill it in, or drop the example."
            )


def as_floats(
    x: np.ndarray, first_row: int, has_gaps: bool = False, dtype: type = np.float32
) -> np.ndarray:
    if x.dtype.kind == "c":
        raise InputError("x holds complex numbers. Give real and imaginary parts as columns.")
    try:
        with np.errstate(over="ignore"):
            vectors: np.ndarray = x.astype(dtype, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"x must hold numbers alone ({error}). Encode or drop the rest.") from None
    _check_finite(vectors, first_row, has_gaps)
    return vectors


def _bytes(images: np.ndarray, first_row: int) -> np.ndarray:
    if images.dtype == np.uint8:
        return images
    if images.dtype.kind != "f":
        raise InputError(
            f"Images must be uint8, or floats in [0, 1], but x is {images.dtype}. Use "
            "x.astype('uint8') for values up to 255, or divide by the full scale, such as 4095."
        )
    _check_finite(images, first_row)
    low, high = images.min(), images.max()
    if low < -_ROUNDING or high > 1 + _ROUNDING:
        raise InputError(
            f"Float images must lie in [0, 1], but x ranges from {low:.4g} to {high:.4g}. "
            "Divide by the full scale, such as 255, and leave out any normalization."
        )
    store = np.empty(images.shape, np.uint8)
    for chunk in _chunks(images):
        store[chunk] = np.rint(images[chunk].astype(np.float32).clip(0, 1) * 255)
    return store
