"""`pyro-dg export`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from pyro_dg.cli import common

if TYPE_CHECKING:
    from pyro_dg.runs.trust import Trust


@click.command()
@common.run_argument
@click.option("--out", type=common.PATH, required=True, metavar="FILE.onnx|FILE.pt2|FOLDER")
@common.overwrite_option
@common.trust_option
def export(run: Path, out: Path, overwrite: bool, trust_code: "Trust") -> None:
    """Write a model that predicts without pyro-dg: ONNX, or torch.export.

    A FOLDER gets a run to hand on, without any record of an example.
    """
    from pyro_dg.run import load

    load(run, device="cpu", trust_code=trust_code).export(out, overwrite=overwrite)
