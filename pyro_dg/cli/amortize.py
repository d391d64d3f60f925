"""`pyro-dg amortize`."""

from pathlib import Path

import click

from pyro_dg.cli import common
from pyro_dg.errors import InputError


@click.command()
@click.argument("folder", type=common.PATH)
@click.option("--out", type=common.PATH, required=True, metavar="FILE.safetensors")
@click.option(
    "--runs",
    type=common.PATH,
    default="runs/amortize",
    show_default=True,
    help="Keeps the runs that it trains.",
)
@click.option("--without", multiple=True, metavar="NAME", help="Leave this data set out.")
@click.option("--steps", type=click.IntRange(1), help="Batches of episodes.  [default: as shipped]")
@click.option("--worlds", type=click.IntRange(0), help="Made-up data sets.  [default: as shipped]")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@common.data_dir_option
def amortize(
    folder: Path,
    out: Path,
    runs: Path,
    without: tuple[str, ...],
    steps: int | None,
    worlds: int | None,
    seed: int,
    data_dir: Path | None,
) -> None:
    """Train the guide that adapt and check use, on the data sets or finished runs in FOLDER."""
    import safetensors.torch

    from pyro_dg.amortizing.pool import WORLDS, pool_of
    from pyro_dg.amortizing.training import STEPS, fit_networks
    from pyro_dg.console import log
    from pyro_dg.files import replacing
    from pyro_dg.runs.outputs import require_harmless

    require_harmless(out, [folder])
    if out.suffix != ".safetensors":
        raise InputError(f"Cannot write the weights as {out}. End --out with .safetensors.")
    out.parent.mkdir(parents=True, exist_ok=True)
    count = WORLDS if worlds is None else worlds
    pool = pool_of(folder, runs, without=without, worlds=count, data_dir=data_dir)
    networks = fit_networks(pool, steps or STEPS, seed)
    with replacing(out) as scratch:
        scratch.write_bytes(safetensors.torch.save(networks.state_dict()))
    log.info(f"Wrote {out}. To use it: pyro-dg adapt RUN INPUT --domain-guide {out}")
