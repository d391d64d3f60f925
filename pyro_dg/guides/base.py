"""What every guide is given."""

from typing import Any, ClassVar

from torch import nn

from pyro_dg.datasets.feeding.batches import Batch


class Guide(nn.Module):
    """A Pyro guide: `forward(batch)` samples each latent of `model`. This base has no sites."""

    auxiliary: ClassVar[frozenset[str]] = frozenset()
    """The guide's own `pyro.factor` sites: part of the objective, but not of the bound."""

    model: Any

    def __init__(self, model: Any):
        super().__init__()
        # Kept out of the submodules: a guide may call the model's networks, but does not own them.
        self.__dict__["model"] = model

    def forward(self, batch: Batch) -> None:
        pass
