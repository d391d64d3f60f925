"""Export every method on every kind of input, and compare the files with `predict` elsewhere.

python -m venv /tmp/bare && /tmp/bare/bin/pip install onnxruntime
python -m benchmarks.export /tmp/bare/bin/python [--case NAME ...] [--method NAME ...]

The other Python must have neither torch nor pyro-dg. The runs are short, on parts of real data.
"""

import subprocess
import tempfile
from pathlib import Path

import click
import numpy as np
import torch

import pyro_dg
from pyro_dg.datasets.reading import sniff
from pyro_dg.zoo import METHODS

BATCH = 100
RESNET = {"backbone": "timm:resnet18.a1_in1k", "image_size": 64}
DINO = {"backbone": "hf:facebook/dinov2-small", "image_size": 56}
CASES = {
    "images": ("digits", METHODS, {}),
    "vectors": ("gas-drift", METHODS, {}),
    "signals": ("emg-gestures", METHODS, {}),
    "sounds": ("spoken-digits", ["erm"], {"spectrogram": True}),
    "cells": ("malaria", ["hduva"], {}),
    "paper": ("digits", ["hduva"], {"preset": "paper", "image_size": 32}),
    "frozen-resnet": ("digits", ["erm"], RESNET | {"freeze": True}),
    "frozen-dino": ("digits", ["erm"], DINO | {"freeze": True}),
    "fine-tuned": ("digits", ["hduva"], RESNET | {"epochs": 1}),
}

ADAPTED = {"images": ("erm", "hduva"), "vectors": ("vbcls", "lhduva"), "signals": ("diva",)}
ADAPTED |= {"sounds": ("erm",), "frozen-resnet": ("erm",)}

IN_THE_BARE_PYTHON = """
import importlib.util, sys
import numpy as np, onnxruntime

assert not any(map(importlib.util.find_spec, ("torch", "pyro_dg"))), "this Python is not bare"
session, x = onnxruntime.InferenceSession(sys.argv[1]), np.load(sys.argv[2])
batches = [x, *x[:, None]]
np.save(sys.argv[3], np.concatenate([session.run(None, {"input": b})[0] for b in batches]))
"""


def sample(name, count=400):
    """Examples to train on from a few domains, and 100 inputs of another."""
    examples = sniff(name).examples
    rng, last = np.random.default_rng(0), examples.d.max()
    sources, new = np.flatnonzero(examples.d < min(last, 4)), np.flatnonzero(examples.d == last)
    rows = rng.choice(sources, count, replace=False)
    x, y, d = examples.inputs(rows), examples.y[rows], examples.d[rows]
    kind = "signal" if examples.kind == "signal" else None
    return pyro_dg.from_arrays(x, y, d, kind=kind), examples.inputs(rng.choice(new, BATCH))


def differences(run, x, folder, python):
    """From `predict`: of ONNX at batch sizes 1 and 100, and of torch.export at either."""
    (resized,) = run.finished.read(x)
    x = resized.inputs()
    expected = run.predict(x).probabilities
    files = [run.export(folder / "model.onnx"), folder / "x.npy", folder / "p.npy"]
    np.save(files[1], x)
    subprocess.run([python, "-I", "-c", IN_THE_BARE_PYTHON, *files], check=True)
    together, singly = np.split(np.load(files[2]), 2)
    module = torch.export.load(run.export(folder / "model.pt2")).module()
    in_torch = [module(torch.tensor(x[:n])).numpy() - expected[:n] for n in (1, BATCH)]
    gaps = singly - expected, together - expected, np.concatenate(in_torch)
    return [np.abs(gap).max() for gap in gaps]


@click.command()
@click.argument("python")
@click.option("--case", "cases", multiple=True, type=click.Choice(list(CASES)), default=list(CASES))
@click.option("--method", "chosen", multiple=True, help="In place of each case's own.")
def main(python, cases, chosen):
    print("| Case | Method | ONNX, batch 1 | ONNX, batch 100 | .pt2 |\n|---|---|--:|--:|--:|")
    largest = 0.0
    for case in cases:
        name, methods, settings = CASES[case]
        data, x = sample(name)
        for method in chosen or methods:
            with tempfile.TemporaryDirectory() as scratch:
                folder = Path(scratch)
                try:
                    run = pyro_dg.train(
                        method, data, out=folder / "run", **{"epochs": 3} | settings
                    )
                except pyro_dg.InputError as refusal:
                    print(f"| {case} | {method} | not trained: {refusal} | | |")
                    continue
                runs = {method: run}
                if method in ADAPTED.get(case, ()):
                    runs[f"{method}, adapted"] = run.adapt(x, out=folder / "adapted")
                for title, run in runs.items():
                    gaps = differences(run, x, folder, python)
                    print(f"| {case} | {title} |", *(f"{gap:.1e} |" for gap in gaps), flush=True)
                    largest = np.max([largest, *gaps])
    if not largest <= 1e-4:
        raise SystemExit(f"The largest difference, {largest:.1e}, is over 1e-4.")


if __name__ == "__main__":
    main()
