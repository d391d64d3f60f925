"""`pyro-dg adapt`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pyro_dg.cli import common
from pyro_dg.cli.predict import parse_prior

if TYPE_CHECKING:
    from pyro_dg.runs.trust import Trust


@click.command()
@common.run_argument
@click.argument("inputs", nargs=-1, required=True, type=common.PATH, metavar="INPUT...")
@click.option("--out", type=common.PATH, metavar="NEW_RUN", help="[default: runs/RUN-adapted]")
@common.overwrite_option
@click.option("--class-prior", metavar="NAME=P,...", help="The known prevalence of classes.")
@click.option(
    "--domain-guide", metavar="FILE.py:Class", help="Your own guide, or weights from `amortize`."
)
@common.reading_option
@click.option("--batch-size", type=int, help="[default: by the size of the networks]")
@click.option("--data", metavar="PATH", help="The training data, for a run without a saved prior.")
@common.data_dir_option
@common.device_option
@common.trust_option
@common.json_option
def adapt(
    run: Path,
    inputs: tuple[Path, ...],
    class_prior: str | None,
    domain_guide: str | None,
    reading: tuple[str, ...],
    device: str | None,
    trust_code: "Trust",
    as_json: bool,
    **options: Any,
) -> None:
    """Infer a new domain from its inputs, labelled or not, and write a run adapted to it."""
    from pyro_dg.assignments import read_assignments
    from pyro_dg.cli.output import print_json
    from pyro_dg.console import log
    from pyro_dg.run import load

    prior = None if class_prior is None else parse_prior(class_prior)
    opened = load(run, device=device or "auto", trust_code=trust_code)
    options = read_assignments(reading) | options
    adapted = opened.adapt(list(inputs), class_prior=prior, guide=domain_guide, **options)
    found = adapted.adaptation or {}
    if as_json:
        print_json(found)
    else:
        print_findings(found)
    log.info(f"Wrote the adapted run to {adapted.path}")


def print_findings(found: dict[str, Any]) -> None:
    from pyro_dg.cli.output import MOST_ROWS, print_line, print_table, print_what_was_cut
    from pyro_dg.newdomain.adaptation.findings import about_the_sources, part_names, summary
    from pyro_dg.newdomain.checking.result import offsets

    parts = list(zip(part_names(found), found["parts"], strict=True))
    print_line(summary(found) + "\n")
    columns = ("inputs", "labelled", "changed", "distance")
    rows = [[name, *map(part.get, columns)] for name, part in parts]
    print_table(("domain", *columns), rows[:MOST_ROWS])
    print_what_was_cut(len(rows), "domains")
    print_line()
    for line in about_the_sources(found):
        print_line(line + "\n")
    if "offset" in found["parts"][0]:
        print_table(*offsets(part_names(found), found["parts"]))
    else:
        shares = [
            [name, label, share["share"], "{:.3f}-{:.3f}".format(*share["interval"])]
            for name, part in parts
            for label, share in part["shares"].items()
        ]
        print_table(("domain", "class", "share", "90% interval"), shares[:MOST_ROWS])
        print_what_was_cut(len(shares), "shares")
    if found["worth_labelling"]:
        print_line("\nMost worth labelling:")
        for path in found["worth_labelling"][:MOST_ROWS]:
            print_line(f"  {path}")
