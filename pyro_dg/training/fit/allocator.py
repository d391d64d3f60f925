"""Keeping freed memory while training.

glibc gives each large block back to the system when it is freed, and the next step then pays a
page fault for every 4 kB of it. With large activations, that costs as much as the arithmetic.
"""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # from malloc.h
_KEEPING = {_MMAP_MAX: 0, _TRIM_THRESHOLD: 2**31 - 1}
# The old values cannot be read. These are the ones that glibc's own adjustment ends at.
_USUAL = {_MMAP_MAX: 65536, _MMAP_THRESHOLD: 32 * 2**20, _TRIM_THRESHOLD: 64 * 2**20}


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """Afterwards the memory goes back. An allocator that the user has tuned is left alone."""
    if platform.libc_ver()[0] != "glibc" or _is_tuned():
        yield
        return
    libc = ctypes.CDLL(None)
    try:
        for option, value in _KEEPING.items():
            libc.mallopt(option, value)
        yield
    finally:
        for option, value in _USUAL.items():
            libc.mallopt(option, value)
        libc.malloc_trim(0)


def _is_tuned() -> bool:
    variables = ("MALLOC_MMAP_MAX_", "MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_")
    tunables = os.environ.get("GLIBC_TUNABLES", "")
    return "glibc.malloc." in tunables or any(name in os.environ for name in variables)
