"""`pyro-dg list`."""

import inspect

import click

from pyro_dg.cli import common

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
    from pyro_dg.datasets.named import NAMED
    from pyro_dg.training.folds.yardsticks import YARDSTICKS
    from pyro_dg.zoo import AUTO, GUIDES, METHODS

    return {
        "choosing": {AUTO: "The candidate that does best on source domains held out in turn."},
        "methods": {name: _first_line(method) for name, method in METHODS.items()},
        "yardsticks": YARDSTICKS,
        "guides": {name: _first_line(guide) for name, guide in GUIDES.items()},
        "data": {name: dataset.summary for name, dataset in NAMED.items()},
    }


def _by_family(methods: dict[str, str]) -> dict[str, dict[str, str]]:
    from pyro_dg.zoo import FAMILIES

    family_of = {name: family for family, members in FAMILIES.items() for name in members}
    sections: dict[str, dict[str, str]] = {}
    for name, summary in methods.items():
        sections.setdefault(family_of.get(name, "your own"), {})[name] = summary
    return sections


def _settings(method: str) -> dict[str, dict[str, str]]:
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


def _first_line(cls: type) -> str:
    return (inspect.getdoc(cls) or "").partition("\n")[0]
