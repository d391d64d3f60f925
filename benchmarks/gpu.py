"""Tries pyro-dg on a GPU, and writes what happened to one file.

Run it in a checkout with the extras `test` and `timm` installed: python -m benchmarks.gpu
"""

import os
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import pandas as pd
import torch

from benchmarks.speed.inputs import arrays, write_photos
from pyro_dg.devices import choose_device
from pyro_dg.errors import InputError

ROOT = Path(__file__).resolve().parents[1]
LAST_CHARACTERS = 20_000


def write_data(folder):
    """A table of classes, one of numbers, texts and photos."""
    write_photos(folder / "photos", 64)
    x, y, d = arrays((16,), 600)
    table = pd.DataFrame(x).add_prefix("x").assign(domain=d)
    table.assign(label=[f"class {k}" for k in y]).to_csv(folder / "classes.csv", index=False)
    table.assign(label=x[:, 0] + x[:, 1] * d).to_csv(folder / "numbers.csv", index=False)
    moods = np.array(["liked", "hated"])[y[:80] % 2]
    texts = [f"We {mood} the meal that was served on day {n}." for n, mood in enumerate(moods)]
    texts = pd.DataFrame({"text": texts, "label": moods, "domain": d[:80]})
    texts.to_csv(folder / "texts.csv", index=False)
    spec = 'methods = "auto"\ndata = "classes.csv"\ntest_domains = "3"\nseeds = [0]\n'
    (folder / "auto.toml").write_text(spec + "[settings]\nepochs = 3\n")


def commands(device, paper_epochs):
    """Each title with a command, in which {} is a scratch folder. Some use an earlier run."""
    paper = f"--preset=paper --epochs={paper_epochs}"
    photos = "train erm --data={}/photos --epochs=2"
    return {
        "Malaria, default preset": "train hduva --data=malaria --out={}/cells",
        "Malaria, paper preset": f"train hduva --data=malaria {paper} --out={{}}/paper",
        "Frozen DINOv2": f"{photos} --out={{}}/frozen --freeze --backbone=hf:facebook/dinov2-small",
        "Fine-tuning in bf16": f"{photos} --out={{}}/tuned "
        "--backbone=timm:resnet18.a1_in1k --set=precision=bf16",
        "Text": f"train erm --data={{}}/texts.csv --set=text_device={device} --out={{}}/text",
        "auto": "train auto --data={}/classes.csv --out={}/auto",
        "check": "check {}/auto {}/classes.csv",
        "adapt": "adapt {}/auto {}/classes.csv --out={}/adapted",
        "explain": "explain {}/auto {}/classes.csv",
        "export": "export {}/adapted --out={}/adapted.pt2",
        "Numbers": "train mixed --data={}/numbers.csv --epochs=10 --out={}/mixed",
        "Numbers, adapted": "predict {}/mixed {}/numbers.csv --adapt --out={}/values.csv",
        "Importance weights": "train hduva --data={}/classes.csv --epochs=3 --out={}/iwae "
        "--set=objective=iwae",
        "Draws of the latents": "predict {}/iwae {}/classes.csv --samples=8 --out={}/draws.csv",
        "compare": "compare {}/iwae --guide=ladder --seeds=2 --steps=20 --samples=50",
        "report": "report {}/iwae --out={}/report.html",
        "Folds in a bench": "bench {}/auto.toml --jobs=2 --out={}/bench",
    }


def trials(device, paper_epochs, scratch):
    """Each title with Python's arguments. A process apiece, since a CUDA fault spoils its own."""
    write_data(Path(scratch))
    speed = ["-m", "benchmarks.speed", f"--device={device}"]
    of_commands = {
        title: ["-m", "pyro_dg", *(word.format(scratch) for word in command.split())]
        for title, command in commands(device, paper_epochs).items()
    }
    return {
        "CUDA tests": ["-m", "pytest", "-q", "--tb=short", "-k", "gpu or cuda"],
        **of_commands,
        "Every method's step": [*speed, "--rounds=1", "methods"],
        "Speed": [*speed, "--rounds=1", "steps", "predict", "features"],
    }


def machine(device):
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "no GPU"
    commit = subprocess.run(["git", "describe", "--always", "--dirty"], **_capturing())
    return (
        f"{name}, torch {torch.__version__}, CUDA {torch.version.cuda}, "
        f"Python {platform.python_version()}, {platform.system()}, commit {commit.stdout.strip()}"
    )


def attempt(arguments, seconds, device):
    """The verdict, and the output."""
    command, variables = [sys.executable, *arguments], os.environ | {"PYRO_DG_DEVICE": str(device)}
    try:
        done = subprocess.run(command, timeout=seconds, env=variables, **_capturing())
    except subprocess.TimeoutExpired as late:
        return "out of time", (late.output or b"").decode(errors="replace")
    return "failed" if done.returncode else "passed", done.stdout


def _capturing():
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return {"cwd": ROOT, "text": True, "errors": "replace", **streams}


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), default="gpu-report.md")
@click.option("--device", default="cuda", help="cpu tries the script itself.")
@click.option("--paper-epochs", type=click.IntRange(1), default=100, help="The paper has 1,000.")
@click.option("--seconds", type=click.IntRange(1), default=600, help="The limit for each trial.")
def main(out, device, paper_epochs, seconds):
    try:
        chosen = choose_device(device)
    except InputError as error:
        raise click.ClickException(str(error)) from error
    verdicts = set()
    with out.open("w", encoding="utf-8") as report, tempfile.TemporaryDirectory() as runs:
        report.write(f"# pyro-dg on {chosen}\n\n{machine(chosen)}\n")
        for title, arguments in trials(chosen, paper_epochs, runs).items():
            start = time.monotonic()
            verdict, output = attempt(arguments, seconds, chosen)
            verdicts.add(verdict)
            click.echo(heading := f"{title}: {verdict}, {time.monotonic() - start:.0f} s")
            report.write(f"\n## {heading}\n\n```text\n{output[-LAST_CHARACTERS:].strip()}\n```\n")
            report.flush()
    click.echo(f"The results are in {out}.")
    sys.exit(verdicts != {"passed"})


if __name__ == "__main__":
    main()
