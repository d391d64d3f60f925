"""`pyro-dg bench`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pyro_dg.cli import common
from pyro_dg.errors import RunError

if TYPE_CHECKING:
    from pyro_dg.bench.runner import Bench


@click.command()
@click.argument("spec", type=common.PATH, metavar="SPEC.toml")
@click.option("--out", type=common.PATH, metavar="DIR", help="[default: runs/SPEC]")
@click.option(
    "--jobs",
    type=click.IntRange(1),
    metavar="N",
    help="Workers, which share out the runs and their folds, and the cores or GPUs.  "
    "[default: 1, or one for each GPU]",
)
@click.option(
    "--executor", type=click.Choice(["local", "slurm"]), default="local", show_default=True
)
@click.option("--dry-run", is_flag=True, help="Check the spec and list its runs; write nothing.")
@click.option("--tables-only", is_flag=True, help="Write the tables of the runs that are finished.")
@common.data_dir_option
def bench(
    spec: Path,
    out: Path | None,
    jobs: int | None,
    executor: Any,
    dry_run: bool,
    tables_only: bool,
    data_dir: Path | None,
) -> None:
    """Train every run of SPEC.toml that has not finished, and write its tables."""
    from pyro_dg.bench.runner import Bench

    checked = Bench(spec, out or Path("runs", spec.stem), data_dir, is_dry=dry_run)
    if dry_run:
        _print_runs(checked)
        return
    failures = [] if tables_only else checked.train(executor, jobs)
    _print_tables(checked)
    if failures:
        listing = "".join(f"\n- {f.job.place}: {f.error} (log: {f.log})" for f in failures)
        raise RunError(
            f"{len(failures):,} of {len(checked.runs):,} runs failed. The same command tries them "
            f"again.{listing}"
        )


def _print_runs(bench: "Bench") -> None:
    from pyro_dg.cli.output import print_line

    pending = bench.pending
    for job in pending:
        print_line(str(job.place))
    for what in bench.unchecked:
        print_line(f"Not checked: {what}")
    finished = len(bench.runs) - len(pending)
    print_line(f"No fault found. Runs to train: {len(pending):,}. Finished: {finished:,}.")


def _print_tables(bench: "Bench") -> None:
    from pyro_dg.cli.output import print_line
    from pyro_dg.cli.wide import print_in_parts

    for table in bench.write_tables():
        print_line(f"{table.title}\n")
        print_in_parts(table.header, table.rows, table.text_columns)
        print_line("\n".join(table.notes) + "\n")
    print_line(f"Saved in {bench.out}: tables.md, tables.csv, tables.tex and plot.png.")
