"""Each site's term over the epochs."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pyro_dg.inspection.records import LOSS, Records, distinct, select
from pyro_dg.plotting import COLOURS, label, panels

_MOST_STEPS_DRAWN = 2000
_PANEL = (2.7, 2.0)


def term_curves(records: Records, phase: str, selected_epoch: int | None) -> Figure:
    """Steps in a light line and the means of epochs in a dark one; the warm-up is shaded."""
    trace, curves = records.of_phase(phase), records.by_epoch(phase)
    figure, all_axes = panels(len(curves), 4, _PANEL)
    for axes, (site, curve) in zip(all_axes, curves.items(), strict=True):
        rows = select(trace, trace["site"] == site)
        time = _in_epochs(rows["epoch"], rows["step"])
        some = slice(None, None, len(time) // _MOST_STEPS_DRAWN + 1)
        axes.plot(time[some], rows["value"][some], color=COLOURS[0], alpha=0.3, linewidth=0.6)
        middles = [time[rows["epoch"] == epoch].mean() for epoch in curve["epoch"]]
        axes.plot(middles, curve["raw"], color=COLOURS[0], marker=".", markersize=3)
        weight = rows["weight"][-1]
        if (warming := rows["weight"] < weight).any():
            axes.axvspan(0, time[warming].max(), color="#f0e6cf", zorder=0, linewidth=0)
        if selected_epoch:
            axes.axvline(selected_epoch, color="black", linestyle=":", linewidth=1)
        _finish(axes, site if site == LOSS else f"{label(site)}, weight {weight:,.6g}")
    figure.supxlabel("epoch", size="medium")
    figure.supylabel("nats per example", size="medium")
    return figure


def compared_curves(names: Sequence[str], all_records: Sequence[Records]) -> Figure:
    """The last phase of several runs. Losses are left out, since their weights may differ."""
    runs = [records.by_epoch(records.phases[-1]) for records in all_records]
    sites = distinct(np.array([site for curves in runs for site in curves if site != LOSS]))
    figure, all_axes = panels(len(sites), 4, _PANEL)
    figure.set_size_inches(figure.get_figwidth() + 2, figure.get_figheight())
    lines: dict[int, Any] = {}
    for axes, site in zip(all_axes, sites, strict=True):
        for number, (curves, colour) in enumerate(zip(runs, cycle(COLOURS))):
            if curve := curves.get(site):
                [lines[number]] = axes.plot(curve["epoch"], curve["raw"], ".-", color=colour, ms=3)
        _finish(axes, label(site))
    figure.supxlabel("epoch", size="medium")
    figure.supylabel("nats per example", size="medium")
    handles = [lines[number] for number in range(len(names))]
    figure.legend(handles, [label(name) for name in names], loc="outside right center")
    return figure


def _in_epochs(epochs: np.ndarray, steps: np.ndarray) -> np.ndarray:
    return steps / steps[epochs == epochs[0]].max()


def _finish(axes: Axes, title: str) -> None:
    axes.set_title(title)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
