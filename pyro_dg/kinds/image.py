"""Images, [channels, height, width]."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
import pyro.distributions as dist
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pyro_dg.datasets.examples import Shape
from pyro_dg.datasets.feeding.batches import Preprocessor
from pyro_dg.datasets.images import pixels
from pyro_dg.datasets.images.schema import ImageSchema
from pyro_dg.kinds import flags, image_augmentation
from pyro_dg.kinds.base import Kind
from pyro_dg.kinds.parts.cells import Cells
from pyro_dg.kinds.recipe import Candidate, Inputs, Recipe, paper_recipe
from pyro_dg.nets import decoders, encoders
from pyro_dg.nets.backbones import BackboneRecipe, load_backbone, rebuild_backbone
from pyro_dg.nets.distributions import DiscretizedLogistic
from pyro_dg.nets.network import Network
from pyro_dg.nets.paper import GatedDecoder
from pyro_dg.nets.settings import AutoencoderSettings, EncoderSettings

LEAST_LOG_SCALE = -4.5
_LEAST_SIDE = 16  # what the encoders need of a long, thin image


class ImageKind(Kind):
    name = "image"
    parts = Cells
    augmentations = image_augmentation.NAMES
    takes_backbones = True

    def picture(self, inputs: np.ndarray) -> np.ndarray:
        """Two bands are red and green. Of more than three, each third gives one colour."""
        images = inputs / 255 if inputs.dtype == np.uint8 else inputs
        if images.shape[-3] in (1, 3):
            return images
        thirds = np.array_split(images, 3, axis=-3)
        return np.stack([bands.sum(-3) / max(bands.shape[-3], 1) for bands in thirds], -3)

    def preprocessor(self, input_shape: Shape, x_shape: Shape, domains: int) -> Preprocessor:
        return PixelScaler(x_shape, domains)

    def flags(
        self, inputs: np.ndarray, preprocessor: Preprocessor, reliance: flags.Reliance
    ) -> np.ndarray:
        return flags.of_images(inputs)

    def as_read(self, inputs: Tensor, schema: ImageSchema) -> Tensor:
        if not pixels.alters_bytes(schema.window):
            return inputs
        levels = np.arange(256, dtype=np.uint8).reshape(1, 1, 1, -1)
        windowed = pixels.reshaped(levels, levels.shape[1:], schema.window)
        return torch.tensor(windowed.ravel())[inputs.long()]

    def made_up(self, count: int, shape: Shape, preprocessor: Preprocessor) -> np.ndarray:
        """Blots of colour: pure noise would look the same to a network every time."""
        blots = np.random.default_rng(0).integers(256, size=(count, shape[0], 5, 5), dtype=np.uint8)
        return pixels.reshaped(blots, shape, None)

    def input_notes(self, schema: ImageSchema) -> dict[str, Any]:
        return {"window": schema.window, "preparation": schema.steps_in_words()}

    def explained_shape(self, shape: Shape, settings: EncoderSettings) -> Shape:
        channels, *sides = shape
        if not isinstance(settings, AutoencoderSettings) or max(sides) <= settings.decoder_size:
            return shape
        least = min(_LEAST_SIDE, settings.decoder_size)
        shrunk = (round(side * settings.decoder_size / max(sides)) for side in sides)
        return (
            channels,
            *(max(new, min(old, least)) for new, old in zip(shrunk, sides, strict=True)),
        )

    def pixel_count(self, shape: Shape) -> int:
        return math.prod(shape[1:])

    def class_encoder(
        self, shape: Shape, settings: EncoderSettings, backbone: BackboneRecipe | None
    ) -> Network:
        dropout = nn.Dropout(settings.dropout)
        if not settings.is_pretrained:
            layers = encoders.table_7 if settings.backbone == "paper" else encoders.compact
            return encoders.encoder([*layers(shape), dropout], shape)
        pretrained = (
            rebuild_backbone(backbone, shape)
            if backbone
            else load_backbone(
                settings.backbone,
                shape,
                weights=settings.backbone_weights,
                size=settings.backbone_size,
            )
        )
        if settings.keep_statistics:
            pretrained.keep_statistics()
        return encoders.encoder([pretrained, dropout], shape, pretrained.out_features)

    def style_encoder(self, shape: Shape, settings: AutoencoderSettings) -> Network:
        layers = encoders.table_7 if settings.networks == "paper" else encoders.trunk
        return encoders.encoder(layers(shape), shape)

    def decoder(
        self, code_dim: int, outputs: int, shape: Shape, settings: AutoencoderSettings
    ) -> list[nn.Module]:
        decoder = GatedDecoder if settings.networks == "paper" else decoders.MaskPainter
        return [decoder(code_dim, outputs, *shape[1:])]

    def bounded_scale(self, raw_scale: Tensor) -> Tensor:
        return (LEAST_LOG_SCALE * raw_scale.sigmoid()).exp()

    def likelihood(
        self, loc: Tensor, scale: Tensor, settings: AutoencoderSettings
    ) -> dist.TorchDistribution:
        family = DiscretizedLogistic if settings.pixel_likelihood == "logistic" else dist.Normal
        return family(loc.sigmoid(), scale)

    def candidates(self, inputs: Inputs) -> list[Candidate]:
        """Colour and framing often tell the domain, but may tell the class."""
        return [Candidate("network"), Candidate("augmented", {"augment": ("crops", "colour")})]

    def default_recipe(self, inputs: Inputs) -> Recipe:
        if inputs.is_fine_tuned:
            shared = {"epochs": 10, "batch_size": 32, "learning_rate": 2e-3}
            shared |= {"keep_statistics": True}
        elif _is_small(inputs):
            shared = {"epochs": inputs.epochs_to_see(48_000), "learning_rate": 4e-3}
        else:
            shared = {
                "epochs": inputs.epochs_to_see(12_000),
                "batch_size": 32,
                "learning_rate": 4e-3,
            }
        three_codes = {"gamma_y": 1e4 if _is_small(inputs) else 1e5}
        # With its colours mixed from the first step on, a network stays at chance for 100 steps.
        shared |= {"self_training": 0.95, "augment_warmup_steps": 100}
        return Recipe(shared, three_codes=three_codes, vbcls={"alpha": 0.01, "beta": 100.0})

    def paper_recipe(self, inputs: Inputs) -> Recipe:
        is_malaria_sized = not (_is_small(inputs) or inputs.is_fine_tuned)
        return paper_recipe(inputs, epochs=1000 if is_malaria_sized else 500, vbcls_rate=1e-3)


class PixelScaler(Preprocessor):
    """Brings pixels into [0, 1], and shrinks the copy that the likelihood explains."""

    def __init__(self, x_shape: Shape, domains: int):
        super().__init__(torch.tensor(0.0), torch.tensor(255.0), domains)
        self.x_shape = x_shape

    def views(self, stored: Tensor, augmentations: Collection[str] = ()) -> tuple[Tensor, Tensor]:
        x, _ = super().views(stored)
        x_aug = image_augmentation.augment(x, augmentations)
        if x.shape[1:] != self.x_shape:
            _, height, width = self.x_shape
            x = (F.adaptive_avg_pool2d(x, (height, width)) * 255).round() / 255
        return x, x_aug


def _is_small(inputs: Inputs) -> bool:
    return max(inputs.shape[1:]) <= encoders.SMALL_IMAGE
