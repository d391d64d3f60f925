"""What every guide is given."""

from collections.abc import Callable
from typing import Any, ClassVar, cast

from torch import nn

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.errors import unknown_name


class Guide(nn.Module):
    """A Pyro guide: `forward(batch)` samples each latent of `model`. This base has no sites."""

    auxiliary: ClassVar[frozenset[str]] = frozenset()
    """The guide's own `pyro.factor` sites: part of the objective, but not of the bound."""
    is_amortized: ClassVar[bool] = True
    """Whether it infers a domain's latents from the inputs. False if it looks them up by `d`."""

    model: Any

    def __init__(self, model: Any):
        super().__init__()
        # Kept out of the submodules: a guide may call the model's networks, but does not own them.
        self.__dict__["model"] = model

    def forward(self, batch: Batch) -> None:
        pass

    def swap(self, site: str, new_head: Callable[[int, int], nn.Module]) -> None:
        """Replace the head `q_<site>` by `new_head(in_features, dim)`, whatever its sizes here."""
        sizes = {
            name.removeprefix("q_"): head.sizes
            for name, head in self.named_children()
            if name.startswith("q_") and hasattr(head, "sizes")
        }
        if site not in sizes:
            raise unknown_name(f"site with a head in {type(self).__name__}:", site, sizes)
        head = new_head(*cast(tuple[int, int], sizes[site]))
        head.sizes = sizes[site]  # for the next swap
        self.add_module(f"q_{site}", head)
