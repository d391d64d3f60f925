"""Every method's step on images of 64x64, beside that of `erm`."""

import click

from benchmarks.speed.steps import prepare, pyro_step
from benchmarks.speed.timing import HEADER, compared, print_table, seconds_in_turns
from pyro_dg.zoo import BUILT_IN

TURNS = 3
OF_TABLES = {"linear": ((16,), {}), "mixed": ((16,), {"outcome": "number"})}
"""These take no images, or no classes."""


def report(rounds, device):
    works, failures = {}, []
    for name in ["erm", *sorted(BUILT_IN - {"erm", "deep-all"})]:
        shape, settings = OF_TABLES.get(name, ((3, 64, 64), {}))
        try:
            step = pyro_step(*prepare(name, shape, device=device, **settings))
            step()
        except Exception as error:  # on a new device, the other methods still tell something
            failures.append(f"{name}: {error!r}")
        else:
            works[f"{name}, on a table" if name in OF_TABLES else name] = step
    print_table(HEADER, compared("images, 64x64", seconds_in_turns(works, rounds, TURNS)))
    if failures:
        raise click.ClickException("These steps failed:\n" + "\n".join(failures))
