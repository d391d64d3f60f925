"""Some of a data set's images once more, with the detail that a pretrained backbone can use."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import IterableDataset, Subset

from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.images import pixels
from pyro_dg.datasets.images.files import ImageFiles, decode_all
from pyro_dg.datasets.images.reader import ImageReader
from pyro_dg.datasets.images.schema import ImageSchema
from pyro_dg.datasets.sources import open_source
from pyro_dg.datasets.torch_data import TorchItems
from pyro_dg.devices import seeded


def can_be_read_again(data: Any) -> bool:
    return not isinstance(data, IterableDataset)


def in_detail(data: Any, sample: Examples, schema: ImageSchema, most: int) -> Examples:
    """The `sample` of `data` in squares of its longest side, or of `most` pixels if that is less.

    These are the pixels that reading all of `data` with that `image_size` gives.
    """
    rows, reader, source = sample.rows.tolist(), ImageReader(), open_source(data)

    def at(side: int) -> ImageSchema:
        side = int(np.clip(side, pixels.SMALLEST_SIDE, most))
        return schema.updated(image_size=side, shape=(schema.shape[0], side, side))

    if isinstance(source, TorchItems) and isinstance(source.first_input, Image.Image):
        with seeded(torch.device("cpu"), 0):
            side = max(max(data[row][0].size) for row in rows)
        return sample.with_inputs(reader.copied(TorchItems(Subset(data, rows)), at(side)).store)
    if isinstance(source, TorchItems | Examples):  # Arrays are read in their own shape.
        shape = at(max(sample.shape[1:])).shape
        return sample.with_inputs(pixels.reshaped(sample.inputs(), shape, None))
    files = reader.collect(source, schema.for_own_data())
    assert isinstance(files, ImageFiles)
    headers = files.headers[rows]
    items, stamps = [files.items[row] for row in rows], [files.stamps[row] for row in rows]
    chosen = replace(files, items=items, stamps=stamps, headers=headers)
    side = max(headers["width"].max(), headers["height"].max())
    return sample.with_inputs(decode_all(chosen, at(side)).store)
