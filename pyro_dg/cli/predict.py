"""`pyro-dg predict`."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pyro_dg.cli import common
from pyro_dg.errors import InputError

if TYPE_CHECKING:
    from pyro_dg.runs.trust import Trust


@click.command()
@common.run_argument
@click.argument("inputs", nargs=-1, required=True, type=common.PATH, metavar="INPUT...")
@click.option("--out", type=common.PATH, metavar="FILE.csv", help="[default: stdout]")
@click.option("--adapt", is_flag=True, help="First adapt to each domain of the inputs.")
@click.option("--class-prior", metavar="NAME=P,...", help="The known prevalence of classes.")
@click.option("--adapt-prior", is_flag=True, help="Estimate the prevalence from the inputs.")
@click.option(
    "--per",
    type=click.Choice(["input", "group", "folder"]),
    default="input",
    show_default=True,
    help="One row for each, such as for each patient or recording.",
)
@click.option(
    "--samples", type=int, metavar="N", help="Average over N draws, and add the uncertainty."
)
@click.option("--labels-only", is_flag=True, help="Skip topics and novelty.")
@common.reading_option
@click.option("--batch-size", type=int, help="[default: by the size of the networks]")
@common.device_option
@common.trust_option
def predict(
    run: Path,
    inputs: tuple[Path, ...],
    out: Path | None,
    class_prior: str | None,
    reading: tuple[str, ...],
    device: str | None,
    trust_code: "Trust",
    **options: Any,
) -> None:
    """Predict for images, sounds, folders, zips or tables, and write CSV."""
    from pyro_dg.assignments import read_assignments
    from pyro_dg.console import log, printable
    from pyro_dg.newdomain.checking.result import shift_warning
    from pyro_dg.run import load
    from pyro_dg.runs.outputs import require_room_for_table
    from pyro_dg.safe_csv import write_rows

    prior = None if class_prior is None else parse_prior(class_prior)
    opened = load(run, device=device or "auto", trust_code=trust_code)
    if out is not None:
        require_room_for_table(out, opened.finished.sources(inputs))
        if out.suffix.lower() not in ("", ".csv", ".txt"):
            raise InputError(f"Predictions are written as CSV, not as {out}. End --out with .csv.")
    options = read_assignments(reading) | options
    predictions = opened.predict(list(inputs), class_prior=prior, **options)
    if warning := shift_warning(predictions.shifts):
        log.warning(warning)
    if options["adapt_prior"]:
        shares = ",".join(f"{name}={p:.4f}" for name, p in predictions.class_prior.items())
        log.info(f"Estimated class prior: {shares}")
    if out is not None:
        predictions.to_csv(out)
        log.info(f"Wrote {len(predictions):,} predictions to {out}")
    elif sys.stdout.isatty():
        write_rows(sys.stdout, ([printable(str(v)) for v in row] for row in predictions.rows()))
    else:
        write_rows(sys.stdout, predictions.rows())


def parse_prior(text: str) -> dict[str, float]:
    from pyro_dg.datasets.splitting.settings import read_shares

    with suppress(ValueError):
        if shares := read_shares(text):
            return shares
    raise InputError(
        f"--class-prior needs NAME=P pairs, such as infected=0.05, with each name once, but got "
        f"{text!r}."
    )
