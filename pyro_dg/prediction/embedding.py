"""An input's embedding, read off any method's networks while they predict its label."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Self

import torch
from torch import Tensor, nn

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.devices import seeded
from pyro_dg.errors import InputError
from pyro_dg.nets.network import Network

Embed = Callable[[Sequence[Tensor]], Tensor]
"""From blocks of features, each [1, batch, features], to embeddings."""

MOST_DIMENSIONS = 128
MOST_OWN_DIMENSIONS = 48
_NEAR_ZERO = 0.01  # below it the root is a line, whose slope cannot magnify rounding errors


class NoEmbedding(InputError):
    """The networks give no finite features for each input."""


def find_layers(networks: nn.Module, predict: Callable[[], Any]) -> list[nn.Module]:
    """The encoders that `predict` runs or, if it runs none of ours, its last linear layer."""
    candidates = [
        module for module in networks.modules() if isinstance(module, Network | nn.Linear)
    ]
    with forward_hooks(candidates) as recorded:
        predict()
    layers = [module for module, seen in recorded.items() if not _is_enumerated(seen)]
    return [module for module in layers if isinstance(module, Network)] or layers[-1:]


def _is_enumerated(values: Tensor) -> bool:
    """Whether the values of a discrete latent lie to the left of the batch's one row."""
    return len(values) > 1 and 1 in values.shape[1:-2]


@contextmanager
def forward_hooks(layers: Sequence[nn.Module]) -> Iterator[dict[nn.Module, Tensor]]:
    """Collects what each encoder gives, or linear layer takes, at its first call."""
    recorded: dict[nn.Module, Tensor] = {}

    def record(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        recorded.setdefault(layer, output if isinstance(layer, Network) else inputs[0])

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(record))
        yield recorded


def feature_blocks(recorded: Iterable[Tensor], batch: Batch) -> list[Tensor]:
    """What `forward_hooks` recorded, each as [domain, batch, features]."""
    try:
        return [signed_root(block.reshape(*batch.y.shape, -1)) for block in recorded]
    except RuntimeError as error:
        raise NoEmbedding(
            "The model's last linear layer does not take a row for each input. Predict through "
            "`new_class_encoder()`."
        ) from error


def signed_root(values: Tensor, knee: float = _NEAR_ZERO) -> Tensor:
    """A signed square root beyond the `knee`, so that a few large values do not decide all."""
    return values / (values.square() + knee**2).sqrt().sqrt()


class Embedder(nn.Module):
    """Centres each block of features and gives it a length of 1, then keeps the main components.

    A new domain often weakens all of a network's responses, which then changes nothing here. But
    that hides how far a table has moved, so its scaled features follow as a second, linear view.
    """

    centre: Tensor
    blocks: Tensor
    components: Tensor
    own_components: Tensor | None
    """Of the last block, which the first view leaves out. None without a second view."""

    def __init__(self, tensors: Mapping[str, Tensor]):
        """`blocks` [features, blocks] is 1 where a feature is in a block."""
        super().__init__()
        for name in ("centre", "blocks", "components"):
            self.register_buffer(name, tensors[name])
        self.register_buffer("own_components", tensors.get("own_components"))

    @property
    def view_sizes(self) -> list[int]:
        views = (self.components, self.own_components)
        return [view.shape[1] for view in views if view is not None]

    @classmethod
    def fitted(cls, features: Tensor, widths: Sequence[int], own: Tensor | None = None) -> Self:
        blocks = torch.block_diag(*(torch.ones(width, 1) for width in widths))
        embedder = cls({"centre": features.mean(0), "blocks": blocks, "components": torch.ones(0)})
        embedder.components = _main_components(embedder.normalized(features), MOST_DIMENSIONS)
        if own is not None:
            embedder.own_components = _main_components(own - own.mean(0), MOST_OWN_DIMENSIONS)
        return embedder

    def normalized(self, features: Tensor) -> Tensor:
        centred = features - self.centre
        return centred / ((centred.square() @ self.blocks + 1e-8).sqrt() @ self.blocks.T)

    def forward(self, blocks: Sequence[Tensor]) -> Tensor:
        features, count = torch.cat(list(blocks), -1), self.centre.shape[0]
        first = self.normalized(features[..., :count]) @ self.components
        if self.own_components is None:
            return first
        return torch.cat([first, features[..., count:] @ self.own_components], -1)


def _main_components(features: Tensor, most: int) -> Tensor:
    with seeded(torch.device("cpu"), 0):
        _, _, components = torch.svd_lowrank(features, min(most + 16, *features.shape))
    return components[:, :most].contiguous()
