"""`pyro-dg compare`."""

from pathlib import Path
from typing import Any

import click

import pyro_dg
from pyro_dg.cli import common


@click.command()
@common.run_argument
@click.option(
    "--guide",
    "guides",
    multiple=True,
    metavar="NAME|FILE.py:Class",
    help="A guide to compare with the run's own. Repeatable.",
)
@click.option("--seeds", type=int, help="Trainings of each guide.  [default: 3]")
@click.option("--steps", type=int, help="Of each training.  [default: the run's, at least 1000]")
@click.option("--learning-rate", type=float, help="[default: the run's]")
@click.option("--examples", type=int, help="Held-out examples to judge on.  [default: up to 512]")
@click.option("--samples", type=int, help="Importance samples for each.  [default: 128]")
@click.option("--data", metavar="PATH", help="Where the run's data lies now, if it has moved.")
@common.data_dir_option
@common.device_option
@common.trust_code_option
@common.own_method_option
@common.json_option
def compare(
    run: Path, guides: tuple[str, ...], trust_code: bool, as_json: bool, **options: Any
) -> None:
    """Train guides for the fixed model of RUN, and judge them on held-out source data."""
    from pyro_dg.cli.output import print_json, print_line
    from pyro_dg.cli.wide import print_titled
    from pyro_dg.comparing.tables import conclusions, tables

    given = {name: value for name, value in options.items() if value is not None}
    result = pyro_dg.compare(run, guides, trust_code=common.consent(trust_code), **given)
    if as_json:
        print_json(result)
        return
    for table in tables(result):
        print_titled(table)
    for line in conclusions(result):
        print_line(line)
