"""`pyro-dg evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pyro_dg.cli import common

if TYPE_CHECKING:
    from pyro_dg.runs.trust import Trust

_TITLES = {
    "val": "Source validation",
    "test": "Test",
    "adapted": "Test, adapted to its unlabelled inputs",
    "trained_on": "Learnt from, or of the same groups, and so no measure of new cases",
}


@click.command()
@common.run_argument
@click.option("--data", metavar="NAME|PATH", help="Other labelled data.  [default: the run's own]")
@click.option("--test-domain", "domains", multiple=True, help="Only this domain of --data.")
@click.option("--adapt", is_flag=True, help="Also score after adapting to the unlabelled inputs.")
@common.reading_option
@common.data_dir_option
@common.device_option
@common.trust_option
@common.json_option
def evaluate(
    run: Path, device: str | None, trust_code: "Trust", as_json: bool, **data: Any
) -> None:
    """Show a run's metrics by domain and class, and what its decisions achieve."""
    from pyro_dg.assignments import read_assignments
    from pyro_dg.cli.output import print_json, print_line
    from pyro_dg.datasets.splitting.splits import left_out_in_words
    from pyro_dg.prediction.result_tables import unseen_title
    from pyro_dg.run import load

    data = read_assignments(data.pop("reading")) | data
    results = load(run, device=device or "auto", trust_code=trust_code).evaluate(**data)
    if as_json:
        print_json(results)
        return
    if not any(results.values()):
        print_line(
            "This run has no figures of its own: it is adapted, or had no validation or test "
            "data. Name labelled data with --data."
        )
    if "trained_on" in results and not results["test"]:
        print_line(
            "Nothing here is held out: the run has learnt from all of these examples, or from "
            "their groups. Give other data. If it has other groups of the same names, give it a "
            "domain name of its own.\n"
        )
    for split, result in results.items():
        if result:
            if "not_scored" in result:
                print_line(left_out_in_words(split, result["not_scored"]))
            for note in result.get("notes", ()):
                print_line(note)
            _print_split(unseen_title(result) if split == "unseen" else _TITLES[split], result)


def _print_split(title: str, result: dict[str, Any], rows: str = "examples") -> None:
    from pyro_dg.cli.output import print_line, print_table
    from pyro_dg.prediction.result_tables import result_tables, sample_notes

    print_line(f"{title}: " + "\n".join(sample_notes(result, rows)) + "\n")
    for header, table in result_tables(result):
        print_table(header, table)
        print_line()
    if per_group := result.get("per_group"):
        _print_split(f"{title}, per group", per_group, "groups")
