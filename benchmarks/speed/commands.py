"""Whole commands on a table of 5,000 rows and 16 features, beside a script of scikit-learn."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.speed import inputs
from benchmarks.speed.timing import HEADER, compared, print_table, seconds_in_turns

ROWS = 5000
BOOSTING = """
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
rows = pd.read_csv("table.csv")
HistGradientBoostingClassifier().fit(rows.filter(like="x"), rows.label)
"""


def report(rounds, device):
    train = f"--data table.csv --device {device} --overwrite --out"
    commands = {"`list`": "list", "`data`": "data table.csv"}
    for method in ("erm", "hduva", "auto"):
        commands[f"`train {method}`"] = f"train {method} {train} {method}"
    with tempfile.TemporaryDirectory() as folder:
        x, y, d = inputs.arrays((16,), ROWS)
        table = pd.DataFrame(x).add_prefix("x").assign(label=[f"class {k}" for k in y], domain=d)
        table.to_csv(Path(folder, "table.csv"), index=False)
        works = {"scikit-learn's boosting": partial(_python, folder, "-c", BOOSTING)}
        for name, command in commands.items():
            works[name] = partial(_python, folder, "-m", "pyro_dg", *command.split())
        print_table(HEADER, compared("With imports", seconds_in_turns(works, rounds)))


def _python(folder, *arguments):
    variables = dict(os.environ)
    variables.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is compiled
    command = [sys.executable, *arguments]
    subprocess.run(command, cwd=folder, env=variables, capture_output=True, check=True)
