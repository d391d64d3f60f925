"""Prints the tables of docs/speed.md. Run it on a quiet machine."""

import importlib
import logging

import click

from pyro_dg.allocator import keep_freed_memory

ROUNDS = {"commands": 5, "steps": 7, "predict": 5, "features": 5, "uses": 5, "methods": 3}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(ROUNDS)))
@click.option("--rounds", type=click.IntRange(1), help="[default: from 3 to 7, by the part]")
@click.option("--device", default="cpu", show_default=True)
def main(parts, rounds, device):
    logging.getLogger("pyro_dg").setLevel(logging.ERROR)
    keep_freed_memory()  # as the command line does, and here for every contender
    for name in parts or ROUNDS:
        part = importlib.import_module(f"benchmarks.speed.{name}")
        print(f"{part.__doc__}\n", flush=True)
        part.report(rounds or ROUNDS[name], device)


if __name__ == "__main__":
    main()
