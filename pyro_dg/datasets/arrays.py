"""Examples from arrays and tensors."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pyro_dg.console import log
from pyro_dg.datasets.examples import UNKNOWN, Examples
from pyro_dg.datasets.signals.lengths import mirrored_to
from pyro_dg.datasets.tables.array_files import MOST_UNPACKED_BYTES
from pyro_dg.datasets.tables.features.part import coded
from pyro_dg.errors import InputError
from pyro_dg.host import isolated

_CHUNK_VALUES = 2**22
_MOST_FILLING = 50
_ROUNDING = 1e-3
"""How far interpolation may have pushed a float pixel out of [0, 1]."""


@isolated()
def from_arrays(
    x: Any, y: Any = None, domains: Any = None, groups: Any = None, kind: str | None = None
) -> Examples:
    """Examples from NumPy arrays, tensors or lists.

    Args:
        x: Vectors as [N, features], or images as [N, C, H, W], [N, H, W, C] or [N, H, W] with 1
            or 3 channels. Images are uint8, or floats in [0, 1]. Those in uint8 are not copied,
            so they may be mapped from disk. Vectors may be sparse, and NaN in them is missing.
            A DataFrame's columns name the features, and may hold categories.
        y: One label per example, of any type. None, NaN, "" and -1 mean unknown.
        domains: One domain per example, likewise.
        groups: One patient, or other unit that no split may divide, per example.
        kind: With "signal", x is [N, channels, time], or [N, time] for one channel, or a list
            of recordings [channels, time] of any lengths.
    """
    if kind not in (None, "signal"):
        raise InputError(f'kind is {kind!r}. Give "signal", or leave it out: the shape tells.')
    levels: dict[str, tuple[str, ...]] = {}
    if isinstance(x, pd.DataFrame) and not kind:
        x, levels = _with_text_as_codes(x)
    x, lengths = _of_one_length(x) if kind else (x, None)
    store = as_signals(x) if kind else as_store(x)
    examples = Examples.from_names(
        store,
        kind or kind_by_rank(store),
        labels=as_names(y, "y", len(store)),
        domains=as_names(domains, "domains", len(store)),
        groups=as_names(groups, "groups", len(store)),
    )
    columns = tuple(getattr(x, "columns", ()))
    is_named = all(isinstance(column, str) for column in columns)
    return replace(
        examples, features=columns if is_named and not kind else (), levels=levels, lengths=lengths
    )


def _with_text_as_codes(frame: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, tuple[str, ...]]]:
    """Which of these columns hold categories is decided once the sources are known."""
    levels, numbers = {}, frame.copy(deep=False)
    for place, (name, dtype) in enumerate(frame.dtypes.items()):
        if isinstance(dtype, np.dtype) and dtype.kind in "biufc":
            continue
        column = frame.iloc[:, place]
        with suppress(TypeError, ValueError):
            if dtype.kind not in "mM":
                numbers.isetitem(place, column.to_numpy(float, na_value=np.nan))
                continue
        codes, levels[str(name)] = coded(column)
        numbers.isetitem(place, codes)
    return numbers.rename(columns=str) if levels else numbers, levels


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


def as_store(x: Any, first_row: int = 0) -> np.ndarray:
    """Checked inputs, as uint8 [N, C, H, W] or float32 [N, features]."""
    x = as_numpy(x, "x")
    if x.ndim not in (2, 3, 4) or not x.size:
        raise InputError(
            f"x has the shape {list(x.shape)}. Give one or more vectors as [N, features], or 2-D "
            "images as [N, C, H, W], [N, H, W, C] or [N, H, W]."
        )
    if x.ndim == 2:
        return _vectors(x, first_row, has_gaps=True)
    try:
        return _bytes(channels_first(x), first_row)
    except InputError as error:
        if x.ndim == 3:
            raise InputError(f'{error} For [N, channels, time], give kind="signal".') from None
        raise


def kind_by_rank(store: np.ndarray) -> str:
    """Of what `as_store` has made of a bare array."""
    return "vector" if store.ndim == 2 else "image"


def as_signals(x: Any, first_row: int = 0) -> np.ndarray:
    """Checked inputs, as float32 [N, channels, time]."""
    x = as_numpy(x, "x")
    if x.ndim not in (2, 3) or not x.size or x.shape[-1] < 2:
        raise InputError(
            f"x has the shape {list(x.shape)}. Give one or more signals as [N, channels, time], "
            "with two or more time steps."
        )
    return _vectors(x[:, None] if x.ndim == 2 else x, first_row)


def _of_one_length(x: Any) -> tuple[Any, np.ndarray | None]:
    """Recordings of different lengths, filled up to the longest, and their true lengths."""
    if not (isinstance(x, list | tuple) or getattr(x, "dtype", None) == np.dtype(object)):
        return x, None
    recordings: list[np.ndarray] = []
    for row, item in enumerate(x):
        try:
            recording = np.atleast_2d(as_numpy(item, "x"))
        except InputError:
            raise InputError(
                f"The channels of example {row} differ in length. Cut them to the shortest, or "
                "resample them to one rate."
            ) from None
        recordings.append(as_signals(recording[None], first_row=row)[0])
        if len(recording) != len(recordings[0]):
            raise InputError(
                f"Example {row} has {len(recording)} channels, but the first has "
                f"{len(recordings[0])}. Give all the same channels, each as [channels, time]."
            )
    lengths = np.array([recording.shape[1] for recording in recordings])
    if len(set(lengths)) < 2:
        return np.array(recordings), None
    if lengths.max() > _MOST_FILLING * lengths.mean():
        raise InputError(
            f"Example {lengths.argmax()} has {lengths.max():,} time steps, over {_MOST_FILLING} "
            "times the mean. Cut it into parts, and give these one group."
        )
    return np.stack([mirrored_to(recording, lengths.max()) for recording in recordings]), lengths


def channels_first(images: np.ndarray) -> np.ndarray:
    if images.ndim == 3:
        return images[:, None]
    if images.shape[1] in (1, 3):
        return images
    if images.shape[3] in (1, 3):
        return images.transpose(0, 3, 1, 2)
    raise InputError(
        f"x has the shape {list(images.shape)}, but images need 1 or 3 channels, on the second or "
        "the last axis. Drop an alpha channel; cut a volume into slices."
    )


def as_names(values: Any, what: str, count: int) -> list[str] | None:
    """One name per example, with "" for unknown."""
    if values is None:
        return None
    is_plain = isinstance(values, list | tuple)  # NumPy would turn ["a", -1] into ["a", "-1"].
    column = np.array([_item(value) for value in values], object) if is_plain else None
    column = as_numpy(values, what) if column is None else column
    if column.shape not in ((count,), (count, 1)):
        raise InputError(
            f"{what} has the shape {list(column.shape)}, but x holds {count:,} examples. "
            "Give one value per example; turn one-hot rows into labels with argmax."
        )
    names = [_name(value) for value in column.ravel()]
    blanks = (value for value, name in zip(column.ravel(), names, strict=True) if not name)
    if hidden := sum(isinstance(value, Real) and value == UNKNOWN for value in blanks):
        log.warning(
            "In %s, -1 means unknown, and %d of %d examples have it. If it is a name like the "
            "others, give them all as text, as with astype(str).",
            *(what, hidden, count),
        )
    return names


def _item(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _name(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    if isinstance(value, float | np.floating):
        if np.isnan(value):
            return ""
        value = int(value) if float(value).is_integer() else value
    is_missing = value is None or type(value).__name__ in ("NAType", "NaTType")
    if is_missing or (isinstance(value, int | np.integer) and value == UNKNOWN):
        return ""
    return str(value).strip()


def _chunks(x: np.ndarray) -> Iterator[slice]:
    step = max(1, _CHUNK_VALUES // x[0].size)
    return (slice(start, start + step) for start in range(0, len(x), step))


def _check_finite(x: np.ndarray, first_row: int, has_gaps: bool = False) -> None:
    for chunk in _chunks(x):
        if len(places := np.argwhere(np.isinf(x[chunk]) if has_gaps else ~np.isfinite(x[chunk]))):
            row, *rest = places[0].tolist()
            value = x[chunk][(row, *rest)]
            column = f", column {rest[0]}" if x.ndim == 2 else ""
            raise InputError(
                f"x holds {'NaN' if np.isnan(value) else 'an infinite value'} in example "
                f"{first_row + chunk.start + row}{column}. Fill it in, or drop the example."
            )


def _vectors(x: np.ndarray, first_row: int, has_gaps: bool = False) -> np.ndarray:
    if x.dtype.kind == "c":
        raise InputError("x holds complex numbers. Give real and imaginary parts as columns.")
    try:
        with np.errstate(over="ignore"):
            vectors = x.astype(np.float32, copy=False)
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
