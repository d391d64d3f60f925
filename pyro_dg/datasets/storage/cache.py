"""Arrays that are costly to make, kept on disk and mapped into memory."""

import errno
import hashlib
import math
import mmap
import os
import shutil
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import platformdirs
from numpy.typing import DTypeLike

from pyro_dg.console import log
from pyro_dg.errors import InputError
from pyro_dg.files import PARTIAL_SUFFIX

Fill = Callable[[np.ndarray], None]

_MOST_BYTES_UNCACHED = 2**30


class _UnusableCache(Exception):
    """The cache folder is full or cannot be written."""


def cache_dir() -> Path:
    """`PYRO_DG_CACHE`, or the platform's cache folder. It may be emptied between runs."""
    chosen = os.environ.get("PYRO_DG_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("pyro-dg")


def cached_array(key: str, shape: tuple[int, ...], dtype: DTypeLike, fill: Fill) -> np.ndarray:
    """The read-only array that `fill` writes, made only if the cache lacks it.

    `key` must spell out all that the values depend on. A cache that cannot be written is done
    without, as long as the array is small enough for memory.
    """
    shape, dtype = tuple(int(side) for side in shape), np.dtype(dtype)
    digest = hashlib.sha256(repr((key, shape, dtype.str)).encode()).hexdigest()
    path = _arrays_dir() / f"{digest[:40]}.npy"
    with suppress(OSError, ValueError, EOFError):
        return _open(path, shape, dtype)
    size = math.prod(shape) * dtype.itemsize
    try:
        return _create(path, shape, dtype, fill)
    except _UnusableCache as error:
        problem = (
            f"The cache {cache_dir()} cannot take {size / 1e6:,.1f} MB: {error}. "
            "Free some space, or set PYRO_DG_CACHE to another folder."
        )
    if size > _MOST_BYTES_UNCACHED:
        raise InputError(problem)
    log.warning("%s Going on without it.", problem)
    array = np.zeros(shape, dtype)
    fill(array)
    return array


def cache_stamp(array: np.ndarray) -> str | None:
    """A key for what is derived from a cached array. None for a part of one, or any other array."""
    if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap) and array.filename:
        path = Path(array.filename)
        with suppress(OSError):
            if path.parent.samefile(_arrays_dir()):
                return f"{path.name} of {path.stat().st_mtime_ns}"
    return None


def _arrays_dir() -> Path:
    return cache_dir() / "arrays"


def _open(path: Path, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    array = np.lib.format.open_memmap(path, mode="r")
    if array.shape != shape or array.dtype != dtype:
        raise ValueError(f"{path} holds another array")
    return array


def _create(path: Path, shape: tuple[int, ...], dtype: np.dtype, fill: Fill) -> np.ndarray:
    from filelock import FileLock  # slow to import, and no table needs it

    with ExitStack() as stack:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(path.with_suffix(".lock")))
            with suppress(OSError, ValueError, EOFError):
                return _open(path, shape, dtype)  # Another process made it while this one waited.
            # One name per key, so that a retry reclaims what a killed process left behind.
            scratch = path.with_suffix(PARTIAL_SUFFIX)
            stack.callback(scratch.unlink, missing_ok=True)
            array = _allocate(scratch, shape, dtype)
        except (OSError, NotImplementedError) as error:
            raise _UnusableCache(getattr(error, "strerror", None) or error) from error
        fill(array)
        array.flush()
        del array  # Windows cannot rename a mapped file.
        scratch.replace(path)
    return _open(path, shape, dtype)


def _allocate(path: Path, shape: tuple[int, ...], dtype: np.dtype) -> np.memmap:
    """Claim the space first: writing to a mapped file on a full disk kills the process."""
    path.unlink(missing_ok=True)
    if shutil.disk_usage(path.parent).free < math.prod(shape) * dtype.itemsize:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    array = np.lib.format.open_memmap(path, mode="w+", dtype=dtype, shape=shape)
    if hasattr(os, "posix_fallocate"):
        with path.open("r+b") as file:
            try:
                os.posix_fallocate(file.fileno(), 0, path.stat().st_size)
            except OSError as error:
                if error.errno in (errno.ENOSPC, errno.EDQUOT):  # Others mean "not supported".
                    raise
    return array
