"""`pyro-dg evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import pyro_dg
from pyro_dg.cli import common

if TYPE_CHECKING:
    from pyro_dg.runs.trust import Trust

_TITLES = {"val": "Source validation", "test": "Test"}
_FEW_GROUPS = 20


@click.command()
@common.run_argument
@click.option("--data", metavar="NAME|PATH", help="Other labelled data.  [default: the run's own]")
@click.option("--test-domain", "domains", multiple=True, help="Only this domain of --data.")
@common.reading_option
@common.data_dir_option
@common.device_option
@common.trust_option
@common.json_option
def evaluate(
    run: Path, device: str | None, trust_code: "Trust", as_json: bool, **data: Any
) -> None:
    """Show a run's metrics, with 95% intervals, by domain and by class."""
    from pyro_dg.cli.output import print_json, print_line
    from pyro_dg.runs.settings import read_assignments

    data = read_assignments(data.pop("reading")) | data
    results = pyro_dg.load(run, device=device or "auto", trust_code=trust_code).evaluate(**data)
    if as_json:
        print_json(results)
        return
    if not any(results.values()):
        print_line("This run has no validation or test data. Name labelled data with --data.")
    for split, result in results.items():
        if result:
            _print_split(_TITLES[split], result)


def _print_split(title: str, result: dict[str, Any]) -> None:
    from pyro_dg.cli.output import print_line, print_table

    units = f"{result['groups']:,} groups" if result["groups"] < result["n"] else "them"
    print_line(f"{title}: {result['n']:,} examples; 95% intervals from resampling {units}")
    if result["groups"] < _FEW_GROUPS:
        print_line("With so few to resample, the intervals come out too narrow.")
    print_line()
    for kind, parts in (
        ("domain", {"(all)": result} | result["by_domain"]),
        ("class", result["by_class"]),
    ):
        names = list(next(iter(parts.values()))["intervals"])
        rows = [
            [label, part["n"], *(_with_interval(part, name) for name in names)]
            for label, part in parts.items()
        ]
        print_table([kind, "n", *(name.replace("_", " ") for name in names)], rows)
        print_line()


def _with_interval(part: dict[str, Any], name: str) -> str | None:
    if part[name] is None:
        return None
    interval = part.get("intervals", {}).get(name)
    return f"{part[name]:.3f}" + (f" ({interval[0]:.3f}-{interval[1]:.3f})" if interval else "")
