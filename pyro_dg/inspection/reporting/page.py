"""The report as one HTML page, with its figures inside it."""

import base64
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import jinja2
from markupsafe import Markup
from matplotlib.figure import Figure

from pyro_dg.console import printable, track
from pyro_dg.errors import listed
from pyro_dg.files import without_folders
from pyro_dg.inspection import tables
from pyro_dg.inspection.figures.curves import compared_curves
from pyro_dg.inspection.reporting import insides, new_domain, performance, periods, training
from pyro_dg.inspection.reporting.aliases import Aliases
from pyro_dg.inspection.reporting.section import Chapter, Section
from pyro_dg.inspection.reporting.verdict.verdict import verdict_on
from pyro_dg.inspection.run_inspector import RunInspector
from pyro_dg.inspection.tables import Summary
from pyro_dg.newdomain.adaptation.findings import part_names
from pyro_dg.plotting import drawing, encoded
from pyro_dg.version import __version__

_WITH_INTERVAL = re.compile(r"([-+]?[\d.,]+) (\([-+\d., to]+\))")


def render(
    runs: list[RunInspector], summaries: list[Summary], new_inputs: Any, with_names: bool
) -> str:
    names = tables.run_names(summaries)
    checked = [new_domain.checked(run, new_inputs) for run in runs]
    adaptations = [run.run.adaptation if run.run else None for run in runs]
    new_domains = [check.domain for own in checked if own for check in own.checks]
    new_domains += [part["domain"] for found in adaptations if found for part in found["parts"]]
    aliases = Aliases(runs, new_domains, with_names)
    runs, checked = list(map(aliases.shown, runs)), [own and own.shown(aliases) for own in checked]
    summaries, adaptations = aliases.within([summaries, adaptations])

    def for_each_run(sections: Callable[..., Iterable[Section]], *columns: list[Any]) -> list[Any]:
        each = track(zip(names, runs, *columns, strict=True), "Drawing", len(runs))
        return [(name, list(sections(*rest))) for name, *rest in each]

    with drawing():
        new = Chapter(
            "The new domain", for_each_run(partial(new_domain.sections, aliases=aliases), checked)
        )
        chapters = [
            Chapter(
                "Drift over time",
                for_each_run(periods.sections, [own.checks if own else [] for own in checked]),
            ),
            Chapter(
                "What was trained",
                [("", [training.opening(names, runs)]), *for_each_run(training.folds)],
            ),
            Chapter(
                "How well it " + ("classifies" if runs[0].config.classes else "predicts"),
                [
                    ("", list(_paired(names, summaries, "test"))),
                    *for_each_run(partial(performance.sections, with_names=with_names)),
                ],
            ),
        ]
        chapters.insert(0 if any(adaptations) else len(chapters), new)
        within = [
            ("", list(_losses(names, runs, summaries))),
            *for_each_run(partial(_insides, with_names=with_names, aliases=aliases), summaries),
        ]
        diagnoses = [("", [_diagnoses(names, summaries)])]
        fold_title = "The ELBO and the other terms of the loss, and the latents"
        chapters.append(Chapter("Inside the model", diagnoses, within, fold_title))
        return _template().render(
            version=__version__,
            names=names,
            verdicts=zip(
                names, map(verdict_on, runs, summaries, checked, adaptations), strict=True
            ),
            chapters=[chapter for chapter in chapters if any(own for _, own in chapter.parts)],
            settings=zip(names, (training.settings(r, with_names) for r in runs), strict=True),
        )


def _paired(names: list[str], summaries: list[Summary], of: str) -> Iterator[Section]:
    caption = (
        "An interval that holds 0 shows no difference. It allows for the choice of examples, but "
        "not for the chance of training: for that, compare several seeds with pyro-dg bench."
    )
    if paired := tables.differences(names, summaries, of):
        yield Section(paired.title, caption, tables=[replace(paired, title="")])
    apart = [n for n, s in zip(names[1:], summaries[1:], strict=True) if not s["minus_first"][of]]
    if apart and of == "test":
        note = f"Not compared, since not tested on the examples of {names[0]}: {listed(apart)}."
        yield Section("", remarks=[("note", note)])


def _diagnoses(names: list[str], summaries: list[Summary]) -> Section:
    remarks = []
    for name, summary in zip(names, summaries, strict=True):
        found = [
            ("fault", f"{fault['finding']} {fault['advice']}") for fault in summary["diagnoses"]
        ]
        for tone, text in found or [("healthy", tables.all_clear(summary))]:
            remarks.append((tone, f"{name}: " * (len(names) > 1) + text))
    return Section("", remarks=remarks)


def _losses(
    names: list[str], runs: list[RunInspector], summaries: list[Summary]
) -> Iterator[Section]:
    shown = [summary | {"method": without_folders(summary["method"])} for summary in summaries]
    yield Section("", tables=list(tables.side_by_side(names, shown)))
    yield from _paired(names, summaries, "bounds")
    begun = {name: run.records for name, run in zip(names, runs, strict=True) if run.records.phases}
    if len(begun) > 1:
        caption = (
            "Each site's raw term, as the mean of each epoch. Only runs on the same data compare."
        )
        yield Section("Terms compared", caption, compared_curves([*begun], [*begun.values()]))


def _insides(
    run: RunInspector, summary: Summary, with_names: bool, aliases: Aliases
) -> Iterator[Section]:
    yield from insides.sections(run, with_names, aliases)
    worst = [e | {"path": without_folders(e["path"])} for e in summary["worst_examples"]]
    if found := run.run and run.run.adaptation:
        parts = dict(zip(part_names(found), part_names(aliases.within(found)), strict=True))
        sites = [row | {"phase": parts[row["phase"]]} for row in summary["new_domain"]]
        summary = summary | {"new_domain": sites}
    details = tables.details(summary | {"worst_examples": worst}, with_paths=with_names)
    yield Section("", tables=list(details))


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"cell": _cell, "data_uri": _data_uri}
    return environment.get_template("report.html.jinja")


def _cell(value: Any) -> str:
    if isinstance(value, int | float):
        return f"{value:,.3f}" if isinstance(value, float) else f"{value:,}"
    if figure := _WITH_INTERVAL.fullmatch(str(value)):
        return Markup("{} <small>{}</small>").format(*figure.groups())
    return "-" if value is None else str(value)


def _data_uri(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(encoded(figure, "svg")).decode()
