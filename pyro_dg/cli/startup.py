"""Importing what a command needs, for the rest of its process."""

import ctypes
import gc
import importlib
import platform
import sys


def import_for_good(module: str) -> None:
    """Its objects live to the end, so searching them for garbage would only waste seconds."""
    if module not in sys.modules:
        gc.disable()
        importlib.import_module(module)
        gc.freeze()
        gc.enable()
        _skip_native_destructors()


def _skip_native_destructors() -> None:
    """Those of torch take a fifth of a second to free memory that the system takes back anyway.

    C runs its exit handlers last to first, and only after Python has run its own and closed its
    files. So this one skips only those of the libraries that are loaded by now.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.on_exit(libc["_exit"], None)  # which is called with the exit status
