"""Tries pyro-dg on a GPU, and writes what happened to one file.

Run it in a checkout with the extra `test` installed: python -m benchmarks.gpu
"""

import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import torch

from pyro_dg.devices import choose_device
from pyro_dg.errors import InputError

ROOT = Path(__file__).resolve().parents[1]
LAST_CHARACTERS = 20_000


def trials(device, paper_epochs, runs):
    """Each title with Python's arguments. A process apiece, since a CUDA fault spoils its own."""
    speed = ["-m", "benchmarks.speed", f"--device={device}"]
    malaria = ["-m", "pyro_dg", "train", "hduva", "--data=malaria", f"--device={device}"]
    paper = ["--preset=paper", f"--epochs={paper_epochs}"]
    return {
        "CUDA tests": ["-m", "pytest", "-q", "--tb=short", "-k", "gpu or cuda"],
        "Every method's step": [*speed, "methods"],
        "Speed": [*speed, "--rounds=3", "steps", "uses"],
        "Malaria, default preset": [*malaria, f"--out={runs}/default"],
        "Malaria, paper preset": [*malaria, *paper, f"--out={runs}/paper"],
    }


def machine(device):
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "no GPU"
    commit = subprocess.run(["git", "describe", "--always", "--dirty"], **_capturing())
    return (
        f"{name}, torch {torch.__version__}, CUDA {torch.version.cuda}, "
        f"Python {platform.python_version()}, {platform.system()}, commit {commit.stdout.strip()}"
    )


def attempt(arguments, seconds):
    """The verdict, and the output."""
    try:
        done = subprocess.run([sys.executable, *arguments], timeout=seconds, **_capturing())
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
            verdict, output = attempt(arguments, seconds)
            verdicts.add(verdict)
            click.echo(heading := f"{title}: {verdict}, {time.monotonic() - start:.0f} s")
            report.write(f"\n## {heading}\n\n```text\n{output[-LAST_CHARACTERS:].strip()}\n```\n")
            report.flush()
    click.echo(f"The results are in {out}.")
    sys.exit(verdicts != {"passed"})


if __name__ == "__main__":
    main()
