"""`pyro-dg inspect`, `pyro-dg report` and `pyro-dg generate`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import pyro_dg
from pyro_dg.cli import common

_runs_argument = click.argument("runs", nargs=-1, required=True, type=common.PATH, metavar="RUN...")


def _opening_options(command: Callable[..., None]) -> Callable[..., None]:
    data_option = click.option(
        "--data", metavar="PATH", help="Where the run's data lies now, if it has moved."
    )
    for option in (common.trust_option, common.device_option, common.data_dir_option, data_option):
        command = option(command)
    return command


def _bound_options(command: Callable[..., None]) -> Callable[..., None]:
    examples = click.option(
        "--examples", type=click.IntRange(2), help="For the bounds.  [default: all of validation]"
    )
    samples = click.option(
        "--samples",
        type=click.IntRange(1),
        default=16,
        show_default=True,
        help="Of the importance-weighted bound.",
    )
    return examples(samples(command))


@click.command()
@_runs_argument
@_bound_options
@click.option("--quick", is_flag=True, help="Skip Pareto's k, the amortization gap and gradients.")
@_opening_options
@common.json_option
def inspect(
    runs: tuple[Path, ...],
    examples: int | None,
    samples: int,
    quick: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Show the terms of each RUN's loss, and diagnose its faults. It may still be training."""
    from pyro_dg.cli.output import print_json, print_line
    from pyro_dg.cli.wide import print_titled
    from pyro_dg.inspection.comparison import compared
    from pyro_dg.inspection.tables import details, differences, in_words, run_names, side_by_side

    inspectors = [pyro_dg.inspect(run, **options) for run in runs]
    summaries = compared(inspectors, examples, samples, thorough=not quick)
    if as_json:
        print_json(summaries)
        return
    names = run_names(summaries)
    paired = (differences(names, summaries, of) for of in ("test", "bounds"))
    for table in [*side_by_side(names, summaries), *filter(None, paired)]:
        print_titled(table)
    prefixes = [f"{name}: " if len(runs) > 1 else "" for name in names]
    for prefix, summary in zip(prefixes, summaries, strict=True):
        for table in details(summary):
            print_titled(table, prefix)
    for prefix, summary in zip(prefixes, summaries, strict=True):
        for line in in_words(summary):
            print_line(prefix + line)


@click.command()
@_runs_argument
@click.option(
    "--out", type=common.PATH, metavar="FILE.html", help="[default: report.html in the first RUN]"
)
@click.option(
    "--check",
    multiple=True,
    type=common.PATH,
    metavar="INPUT",
    help="New inputs to check. Repeatable.  [default: the test domains]",
)
@click.option("--names", is_flag=True, help="Show inputs, and the names of files and patients.")
@_bound_options
@_opening_options
def report(runs: tuple[Path, ...], **options: Any) -> None:
    """Write one self-contained HTML page on one or more runs."""
    from pyro_dg.cli.output import print_line

    page = {name: options.pop(name) for name in ("out", "names", "examples", "samples")}
    page["check"] = list(options.pop("check")) or None
    print_line(str(pyro_dg.report(*(pyro_dg.inspect(run, **options) for run in runs), **page)))


@click.command()
@common.run_argument
@click.argument("images", nargs=-1, type=common.PATH, metavar="[SEED_IMAGE]...")
@click.option("--out", type=common.PATH, metavar="FILE.png", help="[default: generated.png in RUN]")
@click.option(
    "--count",
    type=click.IntRange(1),
    default=6,
    show_default=True,
    help="Seed images to take from the run's data, if none is given.",
)
@click.option("--at-mean", is_flag=True, help="Take the mean of each class's prior, not a draw.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Of the draws.")
@_opening_options
def generate(
    run: Path,
    images: tuple[Path, ...],
    out: Path | None,
    count: int,
    at_mean: bool,
    seed: int,
    **options: Any,
) -> None:
    """Draw every class, or five numbers, in the style of each seed image."""
    from pyro_dg.cli.output import print_line
    from pyro_dg.inspection.opening import open_run
    from pyro_dg.inspection.reporting.report import write_generated

    inspector = open_run(run, with_data=not images, **options)
    seeds = inspector.seeds(list(images) or None, count)
    print_line(str(write_generated(inspector, seeds, out, at_mean=at_mean, seed=seed)))
