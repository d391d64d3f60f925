import platform
import subprocess
import sys

import numpy as np
import pandas as pd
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


def test_list_and_data_on_a_table_import_no_slow_library(tmp_path):
    rng, d = np.random.default_rng(0), np.arange(300) % 3
    x = rng.normal(size=(300, 2)) + d[:, None]
    table = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "label": rng.choice(["u", "v"], 300)})
    table.assign(domain=d, colour=rng.choice(["red", "blue"], 300)).to_csv(
        tmp_path / "table.csv", index=False
    )
    script = """
import sys
from pyro_dg.cli import main

main(["list"], standalone_mode=False)
assert "numpy" not in sys.modules
main(["data", "table.csv", "--test-domain", "2"], standalone_mode=False)
print(sorted({"torch", "scipy", "sklearn", "matplotlib", "requests"} & set(sys.modules)))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert "What differs most" in printed
    assert printed.splitlines()[-1] == "[]"
