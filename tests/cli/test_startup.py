import platform
import subprocess
import sys

import pytest


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc's on_exit")
def test_exiting_skips_the_native_destructors_and_nothing_of_pythons(tmp_path):
    script = """
import atexit, ctypes, sys
from pyro_dg.cli.startup import import_for_good

libc = ctypes.CDLL(None)
libc.on_exit(libc.abort, None)
atexit.register(print, "handled")
import_for_good("pyro_dg.safe_csv")
log = open("log.txt", "w")
log.write("never closed")
sys.exit(3)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout) == (3, b"handled\n")
    assert (tmp_path / "log.txt").read_text() == "never closed"
