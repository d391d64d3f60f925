"""`pyro-dg check`."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pyro_dg.cli import common

if TYPE_CHECKING:
    from pyro_dg.newdomain.checking.result import Check
    from pyro_dg.runs.trust import Trust

SHIFTED = 3
"""The exit code. 1 and 2 are taken by a failure and by bad input."""


@click.command()
@common.run_argument
@click.argument("inputs", nargs=-1, required=True, type=common.PATH, metavar="INPUT...")
@click.option("--out", type=common.PATH, metavar="FILE.csv", help="The inputs worth labelling.")
@click.option("--fail-on-shift", is_flag=True, help=f"Exit with {SHIFTED} if a domain has shifted.")
@click.option(
    "--domain-guide", "guide", metavar="FILE.safetensors", help="Weights from `amortize`."
)
@common.reading_option
@click.option("--batch-size", type=int, help="[default: by the size of the networks]")
@click.option("--data", metavar="PATH", help="The training data, for a run without a saved prior.")
@common.data_dir_option
@common.device_option
@common.trust_option
@common.json_option
def check(
    run: Path,
    inputs: tuple[Path, ...],
    fail_on_shift: bool,
    reading: tuple[str, ...],
    device: str | None,
    trust_code: "Trust",
    as_json: bool,
    **options: Any,
) -> None:
    """Say whether the inputs have shifted, and what accuracy or error to expect."""
    from pyro_dg.assignments import read_assignments
    from pyro_dg.cli.output import print_json
    from pyro_dg.console import log
    from pyro_dg.run import load

    opened = load(run, device=device or "auto", trust_code=trust_code)
    checks = opened.check(list(inputs), **read_assignments(reading) | options)
    if as_json:
        print_json([asdict(each) for each in checks])
    else:
        _print(checks, opened.finished.validation)
    if options["out"]:
        log.info(f"Fill in the column `label` of {options['out']}, and give it to adapt or check.")
    if fail_on_shift and any(each.shifted for each in checks):
        sys.exit(SHIFTED)


def _print(checks: list["Check"], val: dict[str, Any] | None) -> None:
    from pyro_dg.cli.output import MOST_ROWS, print_line, print_what_was_cut
    from pyro_dg.cli.wide import print_in_parts
    from pyro_dg.newdomain.checking import result

    count, shifted = len(checks), sum(bool(each.shifted) for each in checks)
    if count > MOST_ROWS:
        checks = sorted(checks, key=lambda each: -(each.distance or 0))[:MOST_ROWS]
    print_in_parts(*result.overview(checks))
    names = [result.domain_title(each.domain) for each in checks]
    if any(shares := [each.shares for each in checks]):
        print_in_parts(*result.class_shares(names, shares))
    print_line(result.legend(val))
    for each in checks:
        print_line(result.in_words(each))
        if each.action == "label" and each.worth_labelling:
            print_line(f"  Start with: {', '.join(each.worth_labelling)}")
    print_what_was_cut(count, f"domains, the furthest first; {shifted:,} in all have shifted")
