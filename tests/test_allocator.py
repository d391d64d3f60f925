"""Each probe has its own process: after a failed allocation, as other tests provoke, glibc moves
the thread to an arena that maps every large block whatever the settings."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")

ROOT = Path(__file__).parents[1]
PROBE = """
import ctypes

class Info(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in ("heap", *"abc", "mapped", *"defgh")]

libc = ctypes.CDLL(None)
libc.mallinfo2.restype = Info

def probe():
    before = libc.mallinfo2()
    size = before.heap + 2**26  # more than any gap in the heap
    libc.malloc(ctypes.c_size_t(size))
    print("mapped" if libc.mallinfo2().mapped - before.mapped >= size else "kept")

{first}
probe()
from pyro_dg.cli import main
try:
    main(["train", "--help"])
finally:
    probe()
"""
TRAINING = """
from tests import toys
toys.train({out!r}, "erm", "vectors", epochs=1)
"""


def large_blocks_before_and_after_a_command(first="", **tuning):
    """A mapped block goes back to the system as soon as it is freed."""
    clean = {k: v for k, v in os.environ.items() if not k.startswith(("MALLOC_", "GLIBC_"))}
    command = [sys.executable, "-c", PROBE.format(first=first)]
    words = subprocess.check_output(command, env=clean | tuning, text=True, cwd=ROOT).split()
    return [words[0], words[-1]]


def test_the_command_line_keeps_freed_memory_and_training_from_python_does_not(tmp_path):
    training = TRAINING.format(out=str(tmp_path / "run"))
    assert large_blocks_before_and_after_a_command(training) == ["mapped", "kept"]


@pytest.mark.parametrize(
    "tuning", [{"GLIBC_TUNABLES": "glibc.malloc.trim_threshold=1"}, {"MALLOC_TRIM_THRESHOLD_": "1"}]
)
def test_an_allocator_that_the_user_has_tuned_is_left_alone(tuning):
    assert large_blocks_before_and_after_a_command(**tuning) == ["mapped", "mapped"]
