"""One picture of all tables: a panel for each data set, and one more for its grid."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from pyro_dg.bench.planning.grid import Point, describe
from pyro_dg.bench.planning.spec import Spec
from pyro_dg.bench.tables.summary import ResultTable, Spread
from pyro_dg.bench.tables.wording import METRIC_NAMES, domain_title
from pyro_dg.outcomes.numbers.metrics import IN_UNITS
from pyro_dg.plotting import COLOURS, drawing, encoded, label, panels

_MARKERS = "osD^v"
_UPRIGHT_LETTERS = 70


def plot(tables: Sequence[ResultTable], spec: Spec) -> bytes:
    """The plot as a PNG. Error bars are one SD over seeds."""
    drawers = [(_conditions if spec.conditions else _domains, table) for table in tables]
    drawers += [(_grid, part) for table in tables for part in _by_condition(table) if part.has_grid]
    with drawing():
        figure, all_axes = panels(len(drawers), 1, (8, 3))
        for axes, (draw, table) in zip(all_axes, drawers, strict=True):
            names = draw(axes, table, [entry.label for entry in spec.methods])
            axes.set_title(label(table.data, 70), loc="left")
            unit = ", %" * (table.metric not in IN_UNITS)
            axes.set_ylabel(f"{METRIC_NAMES[table.metric]}{unit} (mean ± SD)")
            axes.grid(axis="y", alpha=0.3)
            # Labels that are passed like this are shown even if they begin with an underscore.
            axes.legend(axes.containers, names, loc="center left", bbox_to_anchor=(1, 0.5))
        return encoded(figure, "png")


def _by_condition(table: ResultTable) -> Iterator[ResultTable]:
    for condition in dict.fromkeys(line.condition for line in table.lines):
        title = ", ".join(filter(None, [f"{table.data}: the grid", describe(condition)]))
        lines = [line for line in table.lines if line.condition == condition]
        yield replace(table, data=title, lines=lines)


def _domains(axes: Axes, table: ResultTable, methods: list[str]) -> list[str]:
    titles = [*map(domain_title, table.domains), *["mean"] * (len(table.domains) > 1)]
    for line in table.lines:
        spreads = [*line.by_domain.values(), line.overall][: len(titles)]
        _series(axes, spreads, line.method, methods, width=0.7, linestyle="")
    _ticks(axes, titles, "test domain" if any(table.domains) else "")
    return [label(line.method, 36) for line in table.lines]


def _conditions(axes: Axes, table: ResultTable, methods: list[str]) -> list[str]:
    for method in methods:
        spreads = [line.overall for line in table.lines if line.method == method]
        _series(axes, spreads, method, methods, width=0.12)
    _point_ticks(axes, list(dict.fromkeys(line.condition for line in table.lines)))
    return [label(method, 36) for method in methods]


def _grid(axes: Axes, table: ResultTable, methods: list[str]) -> list[str]:
    lines = [line for line in table.lines if len(line.candidates) > 1]
    points = list(dict.fromkeys(each.point for line in lines for each in line.candidates))
    names = []
    for line in lines:
        candidates = {each.point: each for each in line.candidates}
        name = label(line.method, 36)
        for split, title, style in (
            ("val", "source validation", "-"),
            ("test", "test (oracle)", ":"),
        ):
            spreads = [getattr(candidates.get(point), split, Spread({})) for point in points]
            _series(axes, spreads, line.method, methods, width=0.12, linestyle=style)
            names.append(f"{name}: {title}")
    _point_ticks(axes, points)
    return names


def _series(
    axes: Axes, spreads: list[Spread], method: str, methods: list[str], width: float, **look: Any
) -> None:
    """The methods stand side by side, within `width` of each tick."""
    place = methods.index(method)
    x = np.arange(len(spreads)) + width * ((place + 0.5) / len(methods) - 0.5)
    factor = 100 if all(spread.decimals is None for spread in spreads) else 1
    mean, sd = factor * np.array([(spread.mean, spread.sd) for spread in spreads], float).T
    look |= {"color": COLOURS[place % len(COLOURS)], "marker": _MARKERS[place % len(_MARKERS)]}
    axes.errorbar(x, mean, np.nan_to_num(sd), markersize=4, linewidth=1, **look)


def _point_ticks(axes: Axes, points: list[Point]) -> None:
    names = {tuple(name for name, _ in point) for point in points}
    if len(names) == 1:
        titles = [", ".join(value for _, value in point) for point in points]
        _ticks(axes, titles, ", ".join(names.pop()))
    else:
        _ticks(axes, [describe(point) for point in points], "")


def _ticks(axes: Axes, titles: list[str], name: str) -> None:
    titles = [label(title, 30) for title in titles]
    is_crowded = len(titles) * max(map(len, titles)) > _UPRIGHT_LETTERS
    slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if is_crowded else {}
    axes.set_xticks(range(len(titles)), titles, **slant)
    axes.set_xlim(-0.5, len(titles) - 0.5)
    axes.set_xlabel(name)
