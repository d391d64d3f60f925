"""`pyro-dg trace`."""

from itertools import groupby
from pathlib import Path
from typing import Any

import click

import pyro_dg
from pyro_dg.cli import common

_HEADER = ("site", "model", "guide", "shape", "plates", "term", "part of", "weight", "value")


@click.command()
@common.experiment_options
@common.json_option
def trace(method: str, data: str, data_dir: Path | None, as_json: bool, **options: Any) -> None:
    """Show the sites of one step of METHOD, before any training.

    Given the folder of an adapted run, show those of its new domain.
    """
    from pyro_dg.cli.output import print_json, print_line
    from pyro_dg.cli.wide import print_in_parts
    from pyro_dg.inspection.new_domain import new_domain_sites
    from pyro_dg.inspection.sites import describe_sites
    from pyro_dg.runs.folder import ADAPTATION, RunFolder

    settings = common.given_settings(**options)
    if is_adapted := RunFolder(method).has(ADAPTATION):
        sites = new_domain_sites(pyro_dg.load(method, guide=settings.get("guide")))
    else:
        sites = describe_sites(pyro_dg.prepare(method, data, data_dir=data_dir, **settings))
    if as_json:
        print_json(sites)
        return
    for phase, group in groupby(sites, key=lambda site: site["phase"]):
        rows = list(group)
        loss = sum(site["weight"] * site["value"] for site in rows)
        print_line(
            f"Adapted to {phase}: an ELBO of {-loss:,.3f} nats per example\n"
            if is_adapted
            else f"Phase {phase}: a loss of {loss:,.3f} nats per example, with no warm-up\n"
        )
        print_in_parts(_HEADER, [_row(site) for site in rows])


def _row(site: dict[str, Any]) -> list[Any]:
    return [
        *(site[key] for key in ("site", "model", "guide")),
        "x".join(map(str, site["shape"])) or None,
        ",".join(site["plates"]) or None,
        site["term"],
        "bound" if site["in_bound"] else "auxiliary",
        site["weight"],
        site["value"],
    ]
