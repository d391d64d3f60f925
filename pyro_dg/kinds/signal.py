"""Signals, [channels, time]: windows of sensor recordings, and sounds."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pyro_dg.datasets.examples import Examples, Shape
from pyro_dg.datasets.feeding.batches import Preprocessor
from pyro_dg.datasets.settings import DataSettings
from pyro_dg.datasets.signals.inputs import read_signal_inputs
from pyro_dg.kinds import signal_augmentation
from pyro_dg.kinds.base import Kind
from pyro_dg.kinds.recipe import Inputs, Recipe
from pyro_dg.nets import encoders, signals
from pyro_dg.nets.backbones import BackboneRecipe
from pyro_dg.nets.network import Network
from pyro_dg.nets.settings import AutoencoderSettings, EncoderSettings

LEAST_SCALE = 0.1
_VALUES_TO_FIT = 2**22


class SignalKind(Kind):
    name = "signal"
    plural = "signals"
    augmentations = signal_augmentation.NAMES

    def describe(self, shape: Shape, settings: DataSettings) -> str:
        channels, steps = shape
        if rate := settings.sample_rate:
            return f"sounds of {steps / rate:.3g} s, read at {rate:,} Hz"
        return f"signals of {channels:,} channel{'s' * (channels > 1)} and {steps:,} time steps"

    def read_inputs(
        self, inputs: Any, settings: DataSettings, shape: Shape, classes: Sequence[str]
    ) -> Iterator[Examples]:
        return read_signal_inputs(inputs, settings, shape, classes)

    def preprocessor(self, input_shape: Shape, x_shape: Shape, domains: int) -> Preprocessor:
        return ChannelScaler(input_shape, x_shape, domains)

    def explained_shape(self, shape: Shape, settings: EncoderSettings) -> Shape:
        if isinstance(settings, AutoencoderSettings) and settings.spectrogram:
            return signals.Spectrogram(shape).out_shape
        return shape

    def class_encoder(
        self, shape: Shape, settings: EncoderSettings, backbone: BackboneRecipe | None
    ) -> Network:
        front = [signals.Spectrogram(shape)] if settings.spectrogram else []
        layers = signals.compact(front[0].out_shape if front else shape)
        return encoders.encoder([*front, *layers, nn.Dropout(settings.dropout)], shape)

    def style_encoder(self, shape: Shape, settings: AutoencoderSettings) -> Network:
        return encoders.encoder(signals.trunk(shape), shape)

    def decoder(
        self, code_dim: int, outputs: int, shape: Shape, settings: AutoencoderSettings
    ) -> list[nn.Module]:
        return [signals.PatchDecoder(code_dim, outputs, shape[1])]

    def bounded_scale(self, raw_scale: Tensor) -> Tensor:
        return LEAST_SCALE + F.softplus(raw_scale)

    def default_recipe(self, inputs: Inputs) -> Recipe:
        shared = {
            "spectrogram": inputs.is_sound,
            "augment": signal_augmentation.NAMES,
            "epochs": inputs.epochs_to_see(40_000),
            "learning_rate": 4e-3,
            "weight_decay": 0.05,
            "label_smoothing": 0.1,
            "selection": "last",
        }
        return Recipe(
            shared,
            autoencoder={"log_scale": None},
            three_codes={"gamma_y": 1e5, "beta_y": 10.0, "beta_d": 1.0, "beta_x": 3.0},
            vbcls={"alpha": 0.01, "beta": 1e4},
        )


class ChannelScaler(Preprocessor):
    """Gives each channel a mean of 0 and a deviation of 1 on the training data."""

    is_fitted_to_data = True

    def __init__(self, shape: Shape, x_shape: Shape, domains: int):
        super().__init__(torch.zeros(shape[0], 1), torch.ones(shape[0], 1), domains)
        self.explained = nn.Identity() if x_shape == shape else signals.Spectrogram(shape)

    def fit(self, train: Examples, settings: DataSettings) -> None:
        count = min(len(train), max(64, _VALUES_TO_FIT // int(np.prod(train.shape))))
        x = train.inputs(np.linspace(0, len(train) - 1, count).astype(int))
        mean, deviation = x.mean((0, 2), np.float64), x.std((0, 2), np.float64)
        is_constant = deviation <= 1e-7 * np.abs(mean)
        self.shift.copy_(torch.as_tensor(mean[:, None]))
        self.scale.copy_(torch.as_tensor(np.where(is_constant, 1.0, deviation)[:, None]))

    def views(self, stored: Tensor, augmentations: Collection[str] = ()) -> tuple[Tensor, Tensor]:
        x, _ = super().views(stored)
        return self.explained(x), signal_augmentation.augment(x, augmentations)
