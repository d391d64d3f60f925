"""Accuracy or error, and shift, over time."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from pyro_dg.datasets.examples import natural_order
from pyro_dg.plotting import COLOURS, GREY, label

Points = Sequence[tuple[str, float, Sequence[float] | None]]
"""Each a period, a value and its interval."""

_MOST_TICKS = 12
_APART = 0.12
"""Of a period's width, so that one interval does not hide another."""


def drift_chart(
    metric: str, measured: Mapping[str, Points], estimated: Points, distances: Points
) -> Figure:
    series = {k: own for k, own in {**measured, "estimated": estimated}.items() if own}
    periods = sorted({point[0] for own in series.values() for point in own}, key=natural_order)
    places = {period: place for place, period in enumerate(periods)}
    figure = Figure(figsize=(7.5, 4.4 if distances else 3))
    heights = [2, 1] if distances else [1]
    all_axes = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)
    top, bottom = all_axes[0, 0], all_axes[-1, 0]
    for number, (name, points) in enumerate(series.items()):
        ordered = sorted(points, key=lambda point: places[point[0]])
        x = np.array([places[point[0]] for point in ordered]) + _APART * (name == "estimated")
        low, high = np.array([ends or (value, value) for _, value, ends in ordered]).T
        colour, style = (GREY, "D") if name == "estimated" else (COLOURS[number], "o-")
        top.vlines(x, low, high, color=colour, linewidth=1)
        top.plot(x, [point[1] for point in ordered], style, color=colour, ms=4, label=name)
    top.set(ylabel=metric, ylim=(0, top.get_ylim()[1]))
    if metric == "accuracy":
        top.set_ylim(0, 1.03)
        top.yaxis.set_major_formatter(PercentFormatter(1))
    top.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=len(series))
    if distances:
        x, y = zip(*((places[period], value) for period, value, _ in distances), strict=True)
        bottom.plot(x, y, "o", color="black", ms=4)
        bottom.axhline(1, color=GREY, linestyle=":")
        bottom.set(ylabel="distance", ylim=(0, 1.15 * max(1, *y)))
    ticks = range(0, len(periods), math.ceil(len(periods) / _MOST_TICKS))
    bottom.set_xticks(ticks, [label(periods[tick]) for tick in ticks], rotation=30, ha="right")
    return figure
