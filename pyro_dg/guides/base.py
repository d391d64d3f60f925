"""What every guide is given."""

from typing import Any

from torch import nn

from pyro_dg.datasets.batches import Batch


class Guide(nn.Module):
    """A Pyro guide: `forward(batch)` samples each latent of `model`. This base has no sites."""

    model: Any

    def __init__(self, model: Any):
        super().__init__()
        # Kept out of the submodules: a guide may call the model's networks, but does not own them.
        self.__dict__["model"] = model

    def forward(self, batch: Batch) -> None:
        pass
