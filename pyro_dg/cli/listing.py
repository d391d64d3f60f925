"""`pyro-dg list`."""

import inspect
import sys

import click

from pyro_dg import catalogue
from pyro_dg.cli import common
from pyro_dg.cli.startup import import_for_good

_ADVICE = """\
For a model of your own data: pyro-dg train auto --data PATH
To study a generative model, with topics, novelty and an ELBO: pyro-dg train hduva --data malaria
With unlabelled inputs of the new domain, `pyro-dg adapt` gains more than any choice of method.
"""


@click.command("list")
@click.argument("method", required=False)
@common.json_option
def list_(method: str | None, as_json: bool) -> None:
    """Show the methods, guides and data sets, or the settings of METHOD."""
    from pyro_dg.cli.output import print_json, print_line, print_table

    sections = _catalogue() if method is None else _settings(method)
    if as_json:
        print_json(sections)
        return
    if method is None:
        for line in _ADVICE.split("\n"):
            print_line(line)
        first = {"choosing": sections.pop("choosing")}
        sections = first | _by_family(sections.pop("methods")) | sections
    for title, entries in sections.items():
        print_table([title, ""], entries.items())
        print_line()


def _catalogue() -> dict[str, dict[str, str]]:
    return {
        "choosing": catalogue.CHOOSING,
        "methods": {name: entry.summary for name, entry in catalogue.METHODS.items()} | _own(),
        "yardsticks": catalogue.YARDSTICKS,
        "guides": {name: entry.summary for name, entry in catalogue.GUIDES.items()},
        "data": catalogue.DATA_SETS,
    }


def _own() -> dict[str, str]:
    """What a program has registered before it calls the command, for which it imported the zoo."""
    if not (zoo := sys.modules.get("pyro_dg.zoo")):
        return {}
    return {
        name: (inspect.getdoc(method) or "").partition("\n")[0]
        for name, method in zoo.METHODS.items()
        if not zoo.is_built_in(name)
    }


def _by_family(methods: dict[str, str]) -> dict[str, dict[str, str]]:
    family_of = {name: family for family, names in catalogue.FAMILIES.items() for name in names}
    sections: dict[str, dict[str, str]] = {}
    for name, summary in methods.items():
        sections.setdefault(family_of.get(name, "your own"), {})[name] = summary
    return sections


def _settings(method: str) -> dict[str, dict[str, str]]:
    import_for_good("pyro_dg.runs.settings")
    from pyro_dg.datasets.reading import data_settings
    from pyro_dg.options import describe
    from pyro_dg.runs.choices import choose_method
    from pyro_dg.runs.settings import TrainingSettings
    from pyro_dg.zoo import is_auto

    cls = choose_method("erm" if is_auto(method) else method).cls
    of_data = (describe(type(group)) for group in data_settings().groups)
    return {
        "method settings": describe(cls),
        "training settings": describe(TrainingSettings),
        "data settings": {name: text for group in of_data for name, text in group.items()},
    }
