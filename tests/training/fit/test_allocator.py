"""Each probe has its own process: after a failed allocation, as other tests provoke, glibc moves
the thread to an arena that maps every large block whatever the settings."""

import os
import platform
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")

PROBE = """
import contextlib, ctypes
from pyro_dg.training.fit.allocator import keeping_freed_memory

class Info(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in ("heap", *"abc", "mapped", *"defgh")]

libc = ctypes.CDLL(None)
libc.mallinfo2.restype = Info

def probe():
    before = libc.mallinfo2()
    size = before.heap + 2**26  # more than any gap in the heap
    libc.malloc(ctypes.c_size_t(size))
    print("mapped" if libc.mallinfo2().mapped - before.mapped >= size else "kept")

with contextlib.suppress(KeyboardInterrupt), keeping_freed_memory():
    probe()
    raise KeyboardInterrupt
probe()
"""


def large_blocks_during_and_after(**tuning):
    """A mapped block goes back to the system as soon as it is freed."""
    clean = {k: v for k, v in os.environ.items() if not k.startswith(("MALLOC_", "GLIBC_"))}
    command = [sys.executable, "-c", PROBE]
    return subprocess.check_output(command, env=clean | tuning, text=True).split()


def test_freed_memory_is_kept_only_for_the_duration():
    assert large_blocks_during_and_after() == ["kept", "mapped"]


@pytest.mark.parametrize(
    "tuning", [{"GLIBC_TUNABLES": "glibc.malloc.trim_threshold=1"}, {"MALLOC_TRIM_THRESHOLD_": "1"}]
)
def test_an_allocator_that_the_user_has_tuned_is_left_alone(tuning):
    assert large_blocks_during_and_after(**tuning) == ["mapped", "mapped"]
