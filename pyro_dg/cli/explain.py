"""`pyro-dg explain`."""

import json
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pyro_dg.cli import common

if TYPE_CHECKING:
    from pyro_dg.explaining.explanation import Explanation
    from pyro_dg.runs.trust import Trust

_MOST_GROUPS = 8


@click.command()
@common.run_argument
@click.argument("inputs", nargs=-1, type=common.PATH, metavar="[INPUT]...")
@click.option("--out", type=common.PATH, metavar="FILE.png", help="Save a picture.")
@common.json_option
@common.reading_option
@common.device_option
@common.trust_option
def explain(
    run: Path,
    inputs: tuple[Path, ...],
    out: Path | None,
    as_json: bool,
    reading: tuple[str, ...],
    device: str | None,
    trust_code: "Trust",
) -> None:
    """Say why inputs got their answers or, with none, what matters overall."""
    from pyro_dg.assignments import read_assignments
    from pyro_dg.console import log
    from pyro_dg.run import load
    from pyro_dg.runs.outputs import require_room_for_picture

    opened = load(run, device=device or "auto", trust_code=trust_code)
    if out is not None:
        require_room_for_picture(out, opened.finished.sources(inputs))
    options = read_assignments(reading) | {"sample": not as_json}
    found = opened.explain(list(inputs) or None, **options)
    if as_json:
        _print_json(found)
    else:
        if len(found) != 1:
            _print_overall(found)
        _print_inputs(found)
    if out is not None:
        found.save_picture(out)
        log.info("Saved the picture to %s", out)


def _print_json(found: "Explanation") -> None:
    """An input at a time, on a line of its own, since all of them as text could fill memory."""
    head = {"unit": found.unit, "baseline": found.parts.baseline, "axes": found.axes}
    click.echo("{")
    for name, content in (head | {"overall": found.overall()}).items():
        click.echo(f'  "{name}": {json.dumps(content)},')
    click.echo('  "inputs": [')
    for number, record in enumerate(found.records(), 1):
        click.echo(f"    {json.dumps(record)}{',' * (number < len(found))}")
    click.echo("  ]\n}")


def _print_overall(found: "Explanation") -> None:
    from pyro_dg.cli.output import print_line, print_table
    from pyro_dg.errors import listed

    overall = found.overall()
    print_line(f"What matters overall, on {found.basis_in_words()}:\n")
    print_table(
        [found.parts.noun, f"mean size, in {found.unit}", "share"],
        [[top["part"], found.amount(top["importance"]), top["share"]] for top in overall["top"]],
    )
    for axis, shares in overall.get("shares", {}).items():
        if len(shares) > 1:
            each = (f"{name} {share:.0%}" for name, share in shares.items())
            print_line(f"\nBy {axis}: {listed(each, _MOST_GROUPS)}")
    if len(found):
        print_line()


def _print_inputs(found: "Explanation") -> None:
    from pyro_dg.cli.output import print_line, print_table
    from pyro_dg.datasets.traits import in_words

    for row, record in enumerate(islice(found.records(), len(found.shown))):
        flag = f" (the model cannot judge it: {record['flag']})" if record["flag"] else ""
        print_line(f"{record['path']}: {found.answer_in_words(row)}{flag}")
        rest = record["score"] - record["baseline_score"]
        rest -= sum(top["contribution"] for top in record["top"])
        table: list[list[Any]] = [[found.parts.noun, "value", found.unit]]
        table += [[t["part"], in_words(t.get("value")), t["contribution"]] for t in record["top"]]
        if others := len(found.parts) - len(record["top"]):
            table.append([f"({others:,} more)", "", rest])
        table += [["(baseline)", "", record["baseline_score"]], ["(in all)", "", record["score"]]]
        table[1:] = [[*cells, found.amount(amount)] for *cells, amount in table[1:]]
        header, *rows = (cells if found.values else cells[::2] for cells in table)
        print_table(header, rows)
        print_line()
    if len(found):
        effect = "speaks for the answer" if found.outcome.classes else "raises the value"
        print_line(f"A positive number {effect}. The baseline is {found.parts.baseline}.")
    if found.count > len(found.shown) > 0:
        print_line(f"These are {len(found.shown)} of {found.count:,} inputs. --json has them all.")
