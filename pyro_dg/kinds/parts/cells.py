"""The parts of an image: the cells of a grid."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from pyro_dg.datasets.images.schema import ImageSchema
from pyro_dg.kinds.parts.base import BatchOf, Masked, Parts, edges, stretch_names, stretch_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colorizer import Colorizer

_CELLS_A_SIDE, _COARSE_CELLS_A_SIDE = 7, 5
_MOST_OPAQUE = 0.8
_WIDTH_WITH_GAP = 1.04


class Cells(Parts):
    noun = "region"
    panel_inches = (5.0, 2.7)
    baseline = "a blank image in the input's median colour"

    def __init__(self, schema: ImageSchema, cells: int = _CELLS_A_SIDE):
        self.schema = schema
        _, self.height, self.width = schema.shape
        self.axes = {
            name: stretch_names(name, side, min(cells, side))
            for name, side in (("rows", self.height), ("columns", self.width))
        }

    def coarser(self) -> "Cells":
        return Cells(self.schema, _COARSE_CELLS_A_SIDE)

    def masking(self, stored: Tensor, batch_of: BatchOf) -> Masked:
        down, across = self.shape
        part_of = stretch_of(self.height, down)[:, None] * across + stretch_of(self.width, across)
        index, pixels = torch.as_tensor(part_of[None], device=stored.device), stored.float()
        colour = pixels.flatten(2).median(2).values[..., None, None]
        return lambda rows, mask: batch_of(torch.lerp(colour[rows], pixels[rows], mask[:, index]))

    def draw(
        self, axes: "Axes", amounts: np.ndarray, colours: "Colorizer", stored: np.ndarray | None
    ) -> None:
        heat, rows = colours.to_rgba(amounts), edges(self.height, self.shape[0])
        left = 0.0 if stored is None else -_WIDTH_WITH_GAP * self.width
        if stored is not None:  # as it is, and under the heat map in pale grey
            grey = stored.mean(0)
            own = stored.transpose(1, 2, 0) if len(stored) == 3 else grey
            for pixels, start, black in ((own, left, 0), (grey, 0, -100)):
                extent = (start, start + self.width, self.height, 0)
                axes.imshow(pixels, cmap="gray", vmin=black, vmax=255, extent=extent)
            heat[..., 3] = _MOST_OPAQUE * np.sqrt(np.abs(amounts) / colours.vmax)
        axes.pcolormesh(edges(self.width, self.shape[1]), rows, heat)
        axes.set(aspect="equal", xlim=(left, self.width), ylim=(self.height, 0))
        axes.set(xticks=[], yticks=[], frame_on=False)
