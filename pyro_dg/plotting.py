"""The look that all figures share, and saving them."""

import io
import math
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from typing import Any

import matplotlib.colors
import matplotlib.style
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pyro_dg.console import printable
from pyro_dg.datasets.examples import natural_order
from pyro_dg.files import PICTURE_MAKER

GREY = "#b0b0b0"
_TAB20 = [colormaps["tab20"](k) for k in range(20)]
COLOURS = [*_TAB20[0::2], *_TAB20[1:9:2]]
"""Strong ones first. Light grey is kept for the rest."""

_LAYERS = 8
"""Dots and crosses are drawn in turns, so that neither covers the other."""

_STYLE: dict[str, Any] = {
    "text.parse_math": False,
    "svg.fonttype": "none",  # the browser then draws any script that a name is written in
    "svg.hashsalt": "pyro-dg",
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "figure.constrained_layout.h_pad": 0.08,
    "savefig.bbox": "tight",
    "savefig.dpi": 150,
}


@contextmanager
def drawing() -> Iterator[None]:
    """Our style, whatever the user's own matplotlib settings are."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def encoded(figure: Figure, format: str) -> bytes:
    file = io.BytesIO()
    notes: dict[str, Any] = {"svg": {"Date": None}, "png": {"Software": PICTURE_MAKER}}
    figure.savefig(file, format=format, metadata=notes.get(format))
    return file.getvalue()


def label(name: str, length: int = 22) -> str:
    """A user's name on one line, shortened in the middle if it is long."""
    text = "".join(c if c.isprintable() else " " for c in printable(name)) or "(unknown)"
    half = (length - 1) // 2
    return text if len(text) <= length else f"{text[:half]}…{text[-half:]}"


def panels(count: int, columns: int, size: tuple[float, float]) -> tuple[Figure, list[Axes]]:
    """`count` axes in rows, each `size` inches."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(size[0] * columns, size[1] * rows))
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


@dataclass(frozen=True)
class Group:
    name: str
    members: np.ndarray
    colour: Any


def coloured_groups(names: np.ndarray) -> list[Group]:
    """The largest groups get a colour each, and the others share grey."""
    counts = Counter(names.tolist())
    shown = [name for name, _ in counts.most_common(None if len(counts) <= len(COLOURS) else 7)]
    groups = [
        Group(label(name), names == name, colour)
        for name, colour in zip(sorted(shown, key=natural_order), COLOURS, strict=False)
    ]
    if others := len(counts) - len(shown):
        groups.append(Group(f"{others} others", ~np.isin(names, shown), "#d8d8d8"))
    return groups


def scatter(
    axes: Axes, points: np.ndarray, kind: str, names: np.ndarray, is_test: np.ndarray
) -> None:
    """Dots for source examples and crosses for test examples, with a legend at the right."""
    groups, colours = coloured_groups(names), np.zeros((len(points), 4))
    for group in groups:
        colours[group.members] = matplotlib.colors.to_rgba(group.colour)
    # Mixed, so that no group hides another; the grey rest goes underneath.
    order = np.random.default_rng(0).permutation(len(points))
    order = order[np.argsort(~groups[-1].members[order], kind="stable")]
    look: dict[str, Any] = {"s": 13, "alpha": 0.75, "rasterized": True}
    marks = ((True, "x", 0.8), (False, "o", 0))
    for layer, (are_test, marker, width) in product(np.array_split(order, _LAYERS), marks):
        rows = layer[is_test[layer] == are_test]
        x, y = points[rows].T
        axes.scatter(x, y, c=colours[rows], marker=marker, linewidths=width, **look)
    handles = [
        axes.plot([], [], "x" if is_test[group.members].all() else "o", color=group.colour, ms=5)[0]
        for group in groups
    ]
    # Labels that are passed like this are shown even if they begin with an underscore.
    labels = [group.name for group in groups]
    axes.legend(
        handles, labels, title=kind, loc="center left", bbox_to_anchor=(1, 0.5), handletextpad=0.2
    )
