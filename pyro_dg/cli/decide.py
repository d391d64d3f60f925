"""`pyro-dg decide`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pyro_dg.cli import common

if TYPE_CHECKING:
    from pyro_dg.prediction.decisions.rules import Unit


@click.command()
@common.run_argument
@click.option("--sensitivity", type=float, metavar="P", help="The share of --positive to find.")
@click.option("--specificity", type=float, metavar="P", help="The share of the rest to clear.")
@click.option("--positive", metavar="CLASS", help="The class that those two are about.")
@click.option("--coverage", type=float, metavar="P", help="How often a set or interval is right.")
@click.option("--each-class", is_flag=True, help="Reach that coverage within each class.")
@click.option("--refer", type=float, metavar="P", help="Refer this share, the least confident.")
@click.option(
    "--per",
    type=click.Choice(["input", "group"]),
    default="input",
    show_default=True,
    help="Decide on single inputs, or on whole patients or recordings.",
)
@common.json_option
def decide(run: Path, per: "Unit", as_json: bool, **targets: Any) -> None:
    """Fit a threshold, sets, intervals or referrals on held-out sources, and save them in RUN."""
    from pyro_dg.cli.output import print_json, print_line, print_table
    from pyro_dg.console import log
    from pyro_dg.errors import listed
    from pyro_dg.prediction import deciding, result_tables
    from pyro_dg.prediction.decisions.achieved import achieved_by
    from pyro_dg.prediction.decisions.fitting import Targets
    from pyro_dg.prediction.saved_predictions import calibration_rows, calibration_split
    from pyro_dg.runs.folder import DECISIONS, RunFolder
    from pyro_dg.runs.saved import read_config

    folder = RunFolder(run)
    folder.require_finished()
    config = read_config(folder)
    rules = deciding.decide(folder, config, Targets(**targets), per)
    val = calibration_rows(folder, config)
    assert val is not None
    achieved = achieved_by(
        val.by_group(rules.positive) if per == "group" else val, rules.of_held_out()
    )
    log.info(f"Wrote {folder.path / DECISIONS}, which predict and evaluate now apply.")
    if as_json:
        print_json(rules.model_dump() | {calibration_split(config): achieved})
        return
    if threshold := rules.threshold:
        print_line(f"{threshold.positive} is called from a probability of {threshold.cutoff:.4g}.")
    if intervals := rules.intervals:
        print_line(f"Conformal intervals are {intervals.factor:.3g} times as wide as 90% ones.")
    if rules.referral and not config.classes:
        print_line(f"A 90% interval is referred if wider than {rules.referral.cutoff:.4g}.")
    data = {"val": "validation data", "unseen": "held-out sources"}[calibration_split(config)]
    print_line(f"On the {data} that they were fitted on:")
    print_table(*result_tables.decisions(achieved))
    if unscored := deciding.unscored_classes(config, val):
        print_line(f"This leaves out {listed(unscored)}, which no fold both learnt and held out.")
    if val.domain_weights:
        print_line(
            "The targets are for an average new domain. In this table, a large one weighs more."
        )
