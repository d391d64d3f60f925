"""Keeping freed memory for the next step of training.

glibc gives each large block back to the system when it is freed, and the next step then pays a
page fault for every 4 kB of it. With large activations, that costs as much as the arithmetic.
"""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from malloc.h
_TUNING = ("MALLOC_MMAP_MAX_", "MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_")


def keep_freed_memory() -> None:
    """This cannot be undone, so it is for our own processes only. The user's tuning stays."""
    tunables = os.environ.get("GLIBC_TUNABLES", "")
    is_tuned = "glibc.malloc." in tunables or any(name in os.environ for name in _TUNING)
    if platform.libc_ver()[0] == "glibc" and not is_tuned:
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
