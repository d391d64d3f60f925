"""The picture of an explanation. The parts of each kind of input draw its panels."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colorizer import Colorizer
from matplotlib.colors import Normalize

from pyro_dg.kinds.parts.base import Parts
from pyro_dg.plotting import drawing, encoded, label, panels
from pyro_dg.runs.outputs import write_output

_COLUMNS = 3
_LONGEST_TITLE = 40


class Panel(NamedTuple):
    title: tuple[str, str]
    amounts: np.ndarray
    stored: np.ndarray | None
    """The input whose contributions these are. None for the importance over many."""


def save(path: Path, parts: Parts, unit: str, towards: str, shown: Sequence[Panel]) -> None:
    reaches = [np.abs(panel.amounts).max() for panel in shown if panel.stored is not None]
    with drawing():
        figure, grid = panels(len(shown), _COLUMNS, parts.panel_inches)
        for axes, (title, amounts, stored) in zip(grid, shown, strict=True):
            if stored is None:
                colours = Colorizer("Purples", Normalize(0, amounts.max() or 1))
                meaning = f"mean size, in {unit}"
            else:  # an input in which nothing stands out stays pale beside the others
                reach = max(np.abs(amounts).max(), np.mean(reaches)) or 1
                colours = Colorizer("RdBu_r", Normalize(-reach, reach))
                meaning = f"{unit} {towards}"
            parts.draw(axes, amounts, colours, stored)
            axes.set_title("\n".join(label(line, _LONGEST_TITLE) for line in title))
            if axes.collections:  # a heat map, where bars have their axis
                figure.colorbar(ScalarMappable(colorizer=colours), ax=axes, label=meaning)
            else:
                axes.set_xlabel(meaning)
        write_output(path, encoded(figure, "png"))
