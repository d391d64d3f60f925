"""The picture of an explanation. The parts of each kind of input draw its panels."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colorizer import Colorizer
from matplotlib.colors import Normalize

from pyro_dg.errors import InputError
from pyro_dg.files import replacing, without_folders
from pyro_dg.kinds.parts.base import Parts
from pyro_dg.plotting import drawing, encoded, label, panels

_COLUMNS = 3
_LONGEST_TITLE = 40


def save(
    path: Path,
    parts: Parts,
    unit: str,
    overall: tuple[str, np.ndarray] | None,
    inputs: Sequence[tuple[tuple[str, str], np.ndarray, np.ndarray]],
) -> None:
    """`overall` is a basis and the importance. An input has its path and answer, its
    contributions, and its stored values."""
    reaches = [np.abs(own).max() for _, own, _ in inputs]
    with drawing():
        figure, grid = panels(len(inputs) + bool(overall), _COLUMNS, parts.panel_inches)
        if overall:
            basis, importance = overall
            colours = Colorizer("Purples", Normalize(0, importance.max() or 1))
            parts.draw(grid[0], importance, colours, None)
            _describe(grid[0], f"What matters overall\n{basis}", colours, f"mean size, in {unit}")
        for axes, ((name, answer), own, stored) in zip(grid[bool(overall) :], inputs, strict=True):
            # An input in which nothing stands out stays pale beside the others.
            reach = max(np.abs(own).max(), np.mean(reaches)) or 1
            colours = Colorizer("RdBu_r", Normalize(-reach, reach))
            parts.draw(axes, own, colours, stored)
            lines = (label(text, _LONGEST_TITLE) for text in (without_folders(name), answer))
            _describe(axes, "\n".join(lines), colours, f"{unit} for the answer")
        content = encoded(figure, "png")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch:
            scratch.write_bytes(content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another --out.") from error


def _describe(axes: Axes, title: str, colours: Colorizer, meaning: str) -> None:
    """A heat map needs a colour bar, where bars have their axis."""
    axes.set_title(title)
    if axes.collections:
        axes.figure.colorbar(ScalarMappable(colorizer=colours), ax=axes, label=meaning)
    else:
        axes.set_xlabel(meaning)
