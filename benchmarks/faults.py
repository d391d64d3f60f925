"""The figures behind docs/runs.md. Needs Linux.

    python benchmarks/faults.py kill      SIGKILL at random moments, resume, and compare
    python benchmarks/faults.py memory    peak memory at the usual size and at ten times that

All work is done in processes forked from this one, which has already imported torch.
"""

import multiprocessing
import os
import random
import resource
import shutil
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import numpy as np
import torch
import torch._dynamo  # or each process would import it for its optimizer
from PIL import Image

import pyro_dg
from pyro_dg.runs.checkpoint import Checkpoint
from pyro_dg.runs.folder import CONFIG, RunFolder

FORK = multiprocessing.get_context("fork")
COMPARED = ("model.safetensors", "trace.csv", "epochs.csv", "domain_terms.csv", "predictions.csv")
SMALL = {"test_domains": "2", "batch_size": 16, "augment": "flips,stain", "device": "cpu"}
KILLED = {"hduva": {}, "hduva-ctr": {"rematch_every": 1}}


@click.group()
def main() -> None:
    torch.set_num_threads(1)


@main.command()
@click.option("--kills", default=20, show_default=True, help="For each method.")
def kill(kills: int) -> None:
    """Every fourth kill waits, after its random moment, for a file that is half written."""
    rng, data, differing = random.Random(0), noise(72, side=12), 0
    for method, own in KILLED.items():
        settings = SMALL | own | {"epochs": 4, "checkpoint_seconds": 0}
        with TemporaryDirectory() as scratch:
            whole, broken = Path(scratch, "whole"), Path(scratch, "broken")
            began = time.monotonic()
            completed(pyro_dg.train, method, data, out=whole, **settings)
            seconds = time.monotonic() - began

            moments, mid_write, equal = Counter[str](), 0, 0
            while moments.total() < kills:
                shutil.rmtree(broken, ignore_errors=True)
                child = started(pyro_dg.train, method, data, out=broken, **settings)
                time.sleep(rng.uniform(0, seconds))
                while moments.total() % 4 == 0 and child.is_alive() and not is_mid_write(broken):
                    pass
                child.kill()
                child.join()
                if RunFolder(broken).is_finished:
                    continue  # too late to count
                moments[moment_of(broken)] += 1
                mid_write += is_mid_write(broken)
                if RunFolder(broken).has(CONFIG):
                    completed(pyro_dg.resume, broken, data)
                else:
                    completed(pyro_dg.train, method, data, out=broken, **settings)
                equal += all(
                    (broken / n).read_bytes() == (whole / n).read_bytes() for n in COMPARED
                )
        print(f"{method}: {equal} of {kills} equal; {mid_write} in mid-write; {dict(moments)}")
        differing += kills - equal
    if differing:
        raise click.ClickException(f"{differing} resumed runs differ from the unbroken one.")


@main.command()
def memory() -> None:
    """Of a whole process, on images of 64x64."""
    data = noise(48, side=64)
    with TemporaryDirectory() as scratch:
        for epochs in (20, 200):
            out = Path(scratch, f"run-{epochs}")
            peak = completed(pyro_dg.train, "hduva", data, out=out, epochs=epochs, **SMALL)
            print(f"train, {epochs} epochs: {peak:.0f} MB")
        for count in (2_000, 20_000):
            images = write_images(Path(scratch, f"images-{count}"), data.store, count)
            peak = completed(predict, out, images, Path(scratch, "predictions.csv"))
            print(f"predict, {count:,} image files: {peak:.0f} MB")


def predict(run: Path, inputs: Path, out: Path) -> None:
    pyro_dg.load(run, device="cpu").predict(inputs).to_csv(out)


def noise(count: int, side: int) -> Any:
    x = np.random.default_rng(0).integers(0, 256, (count, 3, side, side), dtype=np.uint8)
    return pyro_dg.from_arrays(x, np.arange(count) % 2, np.arange(count) // 2 % 3)


def write_images(folder: Path, images: np.ndarray, count: int) -> Path:
    folder.mkdir()
    for number in range(count):
        if number < len(images):
            Image.fromarray(images[number].transpose(1, 2, 0)).save(folder / f"{number}.png")
        else:
            os.link(folder / f"{number % len(images)}.png", folder / f"{number}.png")
    return folder


def is_mid_write(run: Path) -> bool:
    return any(run.glob(".*.partial"))


def moment_of(run: Path) -> str:
    checkpoint = Checkpoint.read(RunFolder(run))
    return f"phase {checkpoint.position.phase + 1}" if checkpoint.networks else "no checkpoint yet"


def started(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    child = FORK.Process(target=function, args=arguments, kwargs=options)
    child.start()
    return child


def completed(function: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    """Returns the process's peak resident memory in MB."""
    peak = FORK.Value("d")

    def measured() -> None:
        function(*arguments, **options)
        peak.value = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6

    child = started(measured)
    child.join()
    if child.exitcode:
        raise click.ClickException(f"{function.__name__} failed.")
    return peak.value


if __name__ == "__main__":
    main()
