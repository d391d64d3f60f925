"""`pyro-dg list`."""

import inspect

import click

from pyro_dg.cli import common


@click.command("list")
@click.argument("method", required=False)
@common.json_option
def list_(method: str | None, as_json: bool) -> None:
    """Show the methods and data sets, or the settings of METHOD."""
    from pyro_dg.cli.output import print_json, print_line, print_table

    sections = _catalogue() if method is None else _settings(method)
    if as_json:
        print_json(sections)
        return
    for title, entries in sections.items():
        print_table([title, ""], entries.items())
        print_line()


def _catalogue() -> dict[str, dict[str, str]]:
    from pyro_dg.datasets.sources import NAMED
    from pyro_dg.zoo import METHODS

    return {
        "methods": {name: inspect.getdoc(method) or "" for name, method in METHODS.items()},
        "data": {name: dataset.summary for name, dataset in NAMED.items()},
    }


def _settings(method: str) -> dict[str, dict[str, str]]:
    from pyro_dg.datasets.settings import DataSettings
    from pyro_dg.training.settings import TrainingSettings, describe
    from pyro_dg.zoo import find_method

    groups = {"method": find_method(method), "training": TrainingSettings, "data": DataSettings}
    return {f"{title} settings": describe(group) for title, group in groups.items()}
