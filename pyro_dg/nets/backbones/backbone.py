"""The one interface that networks from every source are given."""

from collections.abc import Sequence
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from pyro_dg.errors import InputError, summary

BackboneRecipe = dict[str, Any]
"""JSON that rebuilds an architecture offline. Each has `name`, `mean` and `std`.

One that resizes its inputs has their new side as `size`.
"""

IMAGENET_STATISTICS = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}


class Backbone(nn.Module):
    """Maps grey or RGB images [N, C, H, W] in [0, 1] to features [N, out_features]."""

    mean: Tensor
    std: Tensor

    def __init__(self, net: nn.Module, recipe: BackboneRecipe, input_shape: Sequence[int]) -> None:
        super().__init__()
        self.net, self.recipe = net, recipe
        for name in ("mean", "std"):
            values = torch.tensor(recipe[name], dtype=torch.float32).view(-1, 1, 1)
            self.register_buffer(name, values, persistent=False)
        self._kept: list[nn.Module] = []
        self.out_features = self._probe(input_shape)

    def keep_statistics(self) -> None:
        """Normalize as in pretraining from now on. A layer that was never trained must learn to."""
        self._kept = [
            layer
            for layer in self.modules()
            if isinstance(layer, _BatchNorm)
            and layer.running_var is not None
            and bool((layer.running_var != 1).any())
        ]
        self.train(self.training)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for layer in self._kept:
            layer.eval()
        return self

    def forward(self, images: Tensor) -> Tensor:
        if (size := self.recipe.get("size")) and images.shape[2:] != (size, size):
            shrinks = max(images.shape[2:]) > size
            images = F.interpolate(images, size, mode="bilinear", antialias=shrinks)
        # Broadcasting against three means turns a grey image into RGB.
        features = self.net((images - self.mean) / self.std)
        return features.mean((2, 3)) if features.ndim == 4 else features

    def _probe(self, input_shape: Sequence[int]) -> int:
        """Find the number of features, and that the network takes such images at all."""
        self.eval()
        try:
            with torch.no_grad():
                features = self(torch.zeros(2, *input_shape))
        except Exception as error:
            raise wrong_size(self.recipe["name"], input_shape, error) from error
        if features.ndim != 2 or len(features) != 2:
            raise InputError(
                f"The backbone {self.recipe['name']} turns 2 images into the shape "
                f"{list(features.shape)}. It must give [images, features] or a feature map."
            )
        self.train()
        return features.shape[1]


def wrong_size(name: str, input_shape: Sequence[int], error: Exception) -> InputError:
    channels, height, width = input_shape
    if channels not in (1, 3):
        return InputError(
            f"The backbone {name} fails on {height}x{width} images of {channels} bands "
            f"({summary(error)}). If it takes three, choose them as in --set bands=1,2,3."
        )
    return InputError(
        f"The backbone {name} fails on {height}x{width} {'grey' if channels == 1 else 'RGB'} "
        f"images ({summary(error)}). Give it the size it was made for, most often "
        "--set image_size=224, or choose another backbone."
    )


def failed_download(name: str, error: Exception) -> InputError:
    return InputError(
        f"Could not get the pretrained weights of {name} ({summary(error)}). Check the name and "
        "the connection, or download the weights on another machine and give the file with "
        "--set backbone_weights=FILE."
    )
