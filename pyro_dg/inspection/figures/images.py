"""Grids of images."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from pyro_dg.plotting import label

_CELL_INCHES = (0.4, 0.8)
_USUAL_WIDTH_INCHES = 10
_LETTERS_AN_INCH = 14


def image_grid(images: np.ndarray, rows: Sequence[str], columns: Sequence[str]) -> Figure:
    """`images` is [row, column, C, H, W] in [0, 1]."""
    *_, channels, height, width = images.shape
    gap = max(1, round(max(height, width) / 16))
    tiles = np.nan_to_num(images).clip(0, 1).repeat(3 // channels, axis=2)
    tiles = np.pad(tiles, ((0, 0),) * 3 + ((0, gap),) * 2, constant_values=1)
    mosaic = tiles.transpose(0, 3, 1, 4, 2).reshape(len(rows) * (height + gap), -1, 3)

    cell = np.clip(_USUAL_WIDTH_INCHES / len(columns), *_CELL_INCHES)
    size = (cell * len(columns), cell * len(columns) * mosaic.shape[0] / mosaic.shape[1])
    figure = Figure(figsize=size)
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1))  # saving makes room for the labels
    rows, columns = [label(name) for name in rows], [label(name) for name in columns]
    is_turned = max(map(len, columns)) > _LETTERS_AN_INCH * cell
    axes.imshow(mosaic[:-gap, :-gap], interpolation="nearest")
    axes.set_xticks(_middles(len(columns), width, gap), columns, rotation=90 * is_turned)
    axes.set_yticks(_middles(len(rows), height, gap), rows)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    return figure


def _middles(count: int, side: int, gap: int) -> np.ndarray:
    return np.arange(count) * (side + gap) + (side - 1) / 2
