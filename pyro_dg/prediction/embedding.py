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
    encoders: list[nn.Module] = [module for module in recorded if isinstance(module, Network)]
    return encoders or list(recorded)[-1:]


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

    A new domain often weakens all of a network's responses, which then changes nothing here.
    """

    centre: Tensor
    blocks: Tensor
    components: Tensor

    def __init__(self, tensors: Mapping[str, Tensor]):
        """`blocks` [features, blocks] is 1 where a feature is in a block."""
        super().__init__()
        for name in ("centre", "blocks", "components"):
            self.register_buffer(name, tensors[name])

    @classmethod
    def fitted(cls, features: Tensor, widths: Sequence[int]) -> Self:
        blocks = torch.block_diag(*(torch.ones(width, 1) for width in widths))
        embedder = cls({"centre": features.mean(0), "blocks": blocks, "components": torch.ones(0)})
        with seeded(torch.device("cpu"), 0):
            rank = min(MOST_DIMENSIONS + 16, *features.shape)
            _, _, components = torch.svd_lowrank(embedder.normalized(features), rank)
        embedder.components = components[:, :MOST_DIMENSIONS].contiguous()
        return embedder

    def normalized(self, features: Tensor) -> Tensor:
        centred = features - self.centre
        return centred / ((centred.square() @ self.blocks + 1e-8).sqrt() @ self.blocks.T)

    def forward(self, blocks: Sequence[Tensor]) -> Tensor:
        return self.normalized(torch.cat(list(blocks), -1)) @ self.components
