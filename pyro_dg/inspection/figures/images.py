"""Grids of images."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from pyro_dg.inspection.figures.style import label

_CELL_INCHES = 0.8
_WIDEST_INCHES = 16
_LETTERS_IN_A_CELL = 9


def image_grid(images: np.ndarray, rows: Sequence[str], columns: Sequence[str]) -> Figure:
    """`images` is [row, column, C, H, W] in [0, 1]."""
    *_, channels, height, width = images.shape
    gap = max(1, round(max(height, width) / 16))
    tiles = np.nan_to_num(images).clip(0, 1).repeat(3 // channels, axis=2)
    tiles = np.pad(tiles, ((0, 0),) * 3 + ((0, gap),) * 2, constant_values=1)
    sheet = tiles.transpose(0, 3, 1, 4, 2).reshape(len(rows) * (height + gap), -1, 3)

    cell = min(_CELL_INCHES, _WIDEST_INCHES / len(columns))
    rows, columns = [label(name) for name in rows], [label(name) for name in columns]
    longest = max(map(len, columns))
    is_turned = longest > _LETTERS_IN_A_CELL * cell / _CELL_INCHES
    left = 0.3 + 0.075 * max(map(len, rows))
    above = 0.3 + (0.075 * longest if is_turned else 0.1)
    size = (left + cell * len(columns), above + cell * len(rows) * height / width)
    figure = Figure(figsize=size)
    axes = figure.add_subplot()
    axes.imshow(sheet[:-gap, :-gap], interpolation="nearest")
    axes.set_xticks(_middles(len(columns), width, gap), columns, rotation=90 * is_turned)
    axes.set_yticks(_middles(len(rows), height, gap), rows)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    return figure


def _middles(count: int, side: int, gap: int) -> np.ndarray:
    return np.arange(count) * (side + gap) + (side - 1) / 2
