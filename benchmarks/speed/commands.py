"""Whole `pyro-dg train hduva` commands, beside those of the first release."""

import json
import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.speed.processes import run_python
from benchmarks.speed.timing import HEADER, compared, in_turns, print_table

ROOT = Path(__file__).resolve().parents[2]
FIRST_RELEASE = "5718af6"
CASES = {
    "malaria": ("--test-domain=C1", ["epochs=25", "learning_rate=2e-3", "augment_warmup_steps=0"]),
    "office-caltech": ("--test-domain=caltech", ["epochs=30"]),
}
"""The test domain, and the first release's recipe. It also chose its epoch by the ELBO."""


def report(rounds, device):
    with tempfile.TemporaryDirectory() as first:
        files = subprocess.check_output(["git", "archive", FIRST_RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=files, cwd=first, check=True)
        rows = (row for data in CASES for row in _rows(data, Path(first), rounds, device))
        print_table((*HEADER, "Peak MB", "Test accuracy, %"), rows)


def _rows(data, first, rounds, device):
    test_domain, recipe = CASES[data]
    options = [f"--data={data}", test_domain, f"--device={device}"]
    as_first = [*options, *(f"--set={setting}" for setting in [*recipe, "selection=elbo"])]
    for code in (first, ROOT):  # fills the caches of data and of compiled Python
        _train(code, [*options, "--epochs=1"], 0)
    contenders = {
        "first release": partial(_train, first, options),
        "today, with the first recipe": partial(_train, ROOT, as_first),
        "today": partial(_train, ROOT, options),
    }
    seconds, notes = {}, {}
    for name, results in in_turns(contenders, rounds).items():
        seconds[name], megabytes, accuracy = np.transpose(results)
        each = ", ".join(f"{value:.1f}" for value in accuracy)
        notes[name] = (f"{megabytes.max():.0f}", f"{accuracy.mean():.2f} ({each})")
    return compared(data, seconds, notes)


def _train(code, options, seed):
    """Seconds, peak megabytes and accuracy in percent."""
    arguments = ["-m", "pyro_dg", "train", "hduva", *options, f"--seed={seed}", "--out=run"]
    data = os.environ.get("PYRO_DG_DATA")
    place = {"PYRO_DG_DATA": str(Path(data).resolve())} if data else {}
    with tempfile.TemporaryDirectory() as folder:
        seconds, megabytes = run_python(arguments, folder, [code], **place)
        metrics = json.loads(Path(folder, "run", "metrics.json").read_text())
    return seconds, megabytes, 100 * metrics["test"]["accuracy"]
