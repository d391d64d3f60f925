"""The report as one HTML page, with its figures inside it."""

import base64
import json
from typing import Any

import jinja2
from matplotlib.figure import Figure

import pyro_dg
from pyro_dg.console import printable, track
from pyro_dg.inspection.figures.curves import compared_curves
from pyro_dg.inspection.figures.style import drawing, encoded
from pyro_dg.inspection.reporting.sections import Section, sections
from pyro_dg.inspection.run_inspector import RunInspector
from pyro_dg.inspection.tables import Summary, all_clear, details, run_names, side_by_side


def render(opened: list[RunInspector], summaries: list[Summary]) -> str:
    names = run_names(summaries)
    with drawing():
        return _template().render(
            version=pyro_dg.__version__,
            names=names,
            overview=list(side_by_side(summaries)),
            comparison=_comparison(names, opened),
            runs=[
                {
                    "name": name,
                    "summary": summary,
                    "all_clear": all_clear(summary),
                    "tables": list(details(summary)),
                    "sections": list(track(sections(run), f"Drawing {name}")),
                    "settings": run.config.settings,
                }
                for name, summary, run in zip(names, summaries, opened, strict=True)
            ],
        )


def _comparison(names: list[str], runs: list[RunInspector]) -> list[Section]:
    begun = {name: run.records for name, run in zip(names, runs, strict=True) if run.records.phases}
    if len(begun) < 2:
        return []
    caption = "Each site's raw term, as the mean of each epoch. Only runs on the same data compare."
    return [Section("Terms compared", caption, compared_curves([*begun], [*begun.values()]))]


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"cell": _cell, "setting": _setting, "data_uri": _data_uri}
    return environment.get_template("report.html.jinja")


def _cell(value: Any) -> str:
    if isinstance(value, int | float):
        return f"{value:,.3f}" if isinstance(value, float) else f"{value:,}"
    return "-" if value is None else str(value)


def _setting(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _data_uri(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(encoded(figure, "svg")).decode()
