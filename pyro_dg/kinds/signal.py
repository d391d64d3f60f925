"""Signals, [channels, time]: windows of sensor recordings, and sounds."""

from typing import Any

import numpy as np
from torch import nn

from pyro_dg.datasets.examples import Shape
from pyro_dg.datasets.feeding.batches import Preprocessor
from pyro_dg.datasets.signals.schema import SignalSchema
from pyro_dg.kinds import flags, signal_pictures
from pyro_dg.kinds.base import Kind
from pyro_dg.kinds.parts.spans import Spans
from pyro_dg.kinds.recipe import Candidate, Inputs, Recipe
from pyro_dg.kinds.signal_augmentation import OF_SAMPLES
from pyro_dg.kinds.signal_scaling import ChannelScaler, SpectrogramScaler
from pyro_dg.nets import encoders, signals
from pyro_dg.nets.backbones import BackboneRecipe
from pyro_dg.nets.network import Network
from pyro_dg.nets.settings import AutoencoderSettings, EncoderSettings
from pyro_dg.nets.spectrum import BandPowers

LEARNING_RATE = 4e-3
DECAY_FOR_NUMBERS = 0.5


class SignalKind(Kind):
    name = "signal"
    parts = Spans
    augmentations = tuple(OF_SAMPLES)
    generates_draws = True  # the centre of a noisy signal is a flat line

    def picture(self, inputs: np.ndarray) -> np.ndarray:
        return signal_pictures.draw(inputs)

    def preprocessor(self, input_shape: Shape, x_shape: Shape, domains: int) -> Preprocessor:
        scaler = ChannelScaler if x_shape == input_shape else SpectrogramScaler
        return scaler(input_shape, domains)

    def flags(
        self, inputs: np.ndarray, preprocessor: Preprocessor, reliance: flags.Reliance
    ) -> np.ndarray:
        return flags.of_signals(inputs, preprocessor)

    def input_notes(self, schema: SignalSchema) -> dict[str, Any]:
        notes = {
            "channels": list(schema.feature_columns),
            "subtract_before_float32": list(schema.offsets),
            "time_step": schema.time_step,
            "sample_rate": schema.sample_rate,
            "window_step": schema.window_step,
            "further_channels": schema.has_differences
            and "for each channel c after the first: x[0, t] - x[c, max(t - 1, 0)]",
        }
        return {name: value for name, value in notes.items() if value}

    def explained_shape(self, shape: Shape, settings: EncoderSettings) -> Shape:
        if not settings.spectrogram:
            return shape
        powers = BandPowers(shape[1])
        return shape[0] * powers.bands, powers.frames

    def class_encoder(
        self, shape: Shape, settings: EncoderSettings, backbone: BackboneRecipe | None
    ) -> Network:
        seen = self.explained_shape(shape, settings)
        of_samples = signals.ENCODERS[settings.signal_encoder]
        network = signals.SpectrogramEncoder if settings.spectrogram else of_samples
        return encoders.encoder([network(seen), nn.Dropout(settings.dropout)], seen)

    def style_encoder(self, shape: Shape, settings: AutoencoderSettings) -> Network:
        return encoders.encoder(signals.trunk(shape), shape)

    def decoder(
        self, code_dim: int, outputs: int, shape: Shape, settings: AutoencoderSettings
    ) -> list[nn.Module]:
        return [signals.PatchDecoder(code_dim, outputs, shape[1])]

    def candidates(self, inputs: Inputs) -> list[Candidate]:
        """Where loudness or timing tells the class, augmentation hides it."""
        if inputs.outcome == "class":
            return [Candidate("network"), Candidate("unaugmented", {"augment": ()})]
        if inputs.is_sound:
            return [Candidate("network"), Candidate("augmented", {"augment": self.augmentations})]
        return [
            Candidate("trends", {"signal_encoder": "trends"}),
            Candidate("trends and waveform", {"signal_encoder": "both"}),
        ]

    def default_recipe(self, inputs: Inputs) -> Recipe:
        shared = {
            "spectrogram": inputs.is_sound,
            "augment": self.augmentations,
            "epochs": inputs.epochs_to_see(15_000 if inputs.is_sound else 60_000, least=4),
            "batch_size": 32 if inputs.count < 4000 else 64,
            "learning_rate": LEARNING_RATE,
            "weight_decay": 0.05,
            "label_smoothing": 0.1,
            "integrate_domain": 0.35,
        }
        if inputs.outcome == "number":  # which may well be a level, a pitch or a time
            shared |= {"augment": (), "weight_decay": DECAY_FOR_NUMBERS}
        return Recipe(
            shared,
            autoencoder={"log_scale": None},
            three_codes={"gamma_y": 1e5, "beta_y": 10.0, "beta_d": 1.0, "beta_x": 3.0},
            vbcls={"alpha": 0.01, "beta": 1e4},
        )
