"""Trials of `--data PATH` and of fine-tuning, through the command line. Linux only.

python benchmarks/own_data.py cells       the malaria cells as a user's own folders
python benchmarks/own_data.py fine-tune   ResNet-18 on a tenth of PACS, fine-tuned and then frozen
python benchmarks/own_data.py scale       one epoch on 10,000 and on 100,000 images of 128x128
"""

import io
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image


def train(folder, method, data, *options, **settings):
    """Print the run's summary, its time, and its peak of memory that no file backs."""
    command = [sys.executable, "-m", "pyro_dg", "train", method, "--data", data, *options]
    command += [f"--set={name}={value}" for name, value in settings.items()]
    cold = os.environ | {"PYRO_DG_CACHE": str(folder / "cache")}
    started, peak = time.monotonic(), 0
    process = subprocess.Popen([*command, "--out", tempfile.mkdtemp(dir=folder)], env=cold)
    while process.poll() is None:
        status = Path(f"/proc/{process.pid}/status").read_text()
        peak = max(peak, sum(map(int, re.findall(r"Rss(?:Anon|Shmem):\s+(\d+)", status))))
        time.sleep(0.05)
    print(f"{time.monotonic() - started:.0f} s, {peak / 1024:.0f} MB\n", flush=True)


def write_cells(folder):
    from pyro_dg.datasets.reading import sniff

    examples = sniff("malaria").examples
    for image, path, y, d in zip(
        examples.inputs(), examples.paths, examples.y, examples.d, strict=True
    ):
        place = folder / "cells" / examples.domains[d] / examples.classes[y]
        place.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.transpose(1, 2, 0)).save(place / Path(path).name)
    return folder / "cells"


def cells(folder):
    settings = {"augment": "flips,stain", "group_pattern": r"^C\d+"}
    train(
        folder, "hduva", write_cells(folder), "--test-domain=C1", "--backbone=compact", **settings
    )


def fine_tune(folder):
    options = ["--backbone=timm:resnet18.a1_in1k", "--test-domain=photo"]
    settings = {"image_size": 96, "train_fraction": 0.1, "val_fraction": 0.05}
    for way in ("--epochs=4", "--freeze"):
        train(folder, "hduva", "pacs", *options, way, **settings)


def scale(folder):
    rng, files = np.random.default_rng(0), []
    for _ in range(100):
        coarse = Image.fromarray(rng.integers(0, 256, (8, 8, 3), dtype=np.uint8))
        coarse.resize((128, 128)).save(content := io.BytesIO(), "JPEG")
        files.append(content.getvalue())
    for count in (10_000, 100_000):
        for number in range(count):
            place = folder / str(count) / f"class{number % 2}"
            place.mkdir(parents=True, exist_ok=True)
            (place / f"{number}.jpg").write_bytes(files[number % len(files)])
        settings = {"image_size": 128, "val_fraction": 0, "selection": "last"}
        train(folder, "erm", folder / str(count), "--epochs=1", **settings)


if __name__ == "__main__":
    trials = {"cells": cells, "fine-tune": fine_tune, "scale": scale}
    if len(sys.argv) != 2 or sys.argv[1] not in trials:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        trials[sys.argv[1]](Path(scratch))
