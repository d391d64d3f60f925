"""Feature vectors, [features]: a table's rows, or what a frozen backbone makes of images."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pyro_dg.datasets.examples import Shape
from pyro_dg.datasets.feeding.batches import Preprocessor
from pyro_dg.datasets.vectors.encoding import (
    STEPS_IN_WORDS,
    input_names,
    with_new_categories_as_gaps,
)
from pyro_dg.datasets.vectors.schema import VectorSchema
from pyro_dg.kinds import flags
from pyro_dg.kinds.base import Kind
from pyro_dg.kinds.parts.columns import Columns
from pyro_dg.kinds.recipe import Candidate, Inputs, Preset, Recipe
from pyro_dg.kinds.vector_scaling import Standardizer
from pyro_dg.nets import decoders, encoders
from pyro_dg.nets.backbones import BackboneRecipe
from pyro_dg.nets.features import FeatureEmbedding
from pyro_dg.nets.network import Network
from pyro_dg.nets.settings import AutoencoderSettings, EncoderSettings

MOST_REPEATS = 8
"""Domains are not drawn equally if an epoch would repeat the smallest more often than this."""
LONG_TABLE = 2000
"""In training rows."""
_FOR_NUMBERS = {"dropout": 0.1, "balance_domains": False, "stack_linear": True}


class VectorKind(Kind):
    name = "vector"
    parts = Columns

    def preprocessor(self, input_shape: Shape, x_shape: Shape, domains: int) -> Preprocessor:
        return Standardizer(input_shape, domains)

    def flags(
        self, inputs: np.ndarray, preprocessor: Preprocessor, reliance: flags.Reliance
    ) -> np.ndarray:
        assert isinstance(preprocessor, Standardizer)
        return flags.of_vectors(inputs, preprocessor, reliance)

    def with_gaps(self, inputs: np.ndarray, schema: VectorSchema) -> np.ndarray:
        return with_new_categories_as_gaps(inputs, schema) if schema.categories else inputs

    def as_read(self, inputs: Tensor, schema: VectorSchema) -> Tensor:
        return inputs.to(getattr(torch, schema.dtype))

    def made_up(self, count: int, shape: Shape, preprocessor: Preprocessor) -> np.ndarray:
        curved = torch.from_numpy(super().made_up(count, shape, preprocessor))
        centre, knee = preprocessor.get_buffer("centre"), preprocessor.get_buffer("knee")
        inputs = torch.where(knee > 0, centre + knee * curved.sinh(), curved).numpy()
        if (origin := preprocessor.get_buffer("origin").numpy()).any():
            inputs = inputs + origin
        inputs[-1, ::2] = np.nan
        return inputs

    def input_notes(self, schema: VectorSchema) -> dict[str, Any]:
        notes = {"features": input_names(schema) or None, "missing": "NaN"}
        if not schema.categories:
            return notes
        return notes | {"categories": schema.categories, "preparation": STEPS_IN_WORDS}

    def class_encoder(
        self, shape: Shape, settings: EncoderSettings, backbone: BackboneRecipe | None
    ) -> Network:
        layers: list[nn.Module] = [nn.Dropout(settings.input_dropout)]
        [width] = shape
        if settings.feature_bins:
            layers.append(FeatureEmbedding(width, settings.feature_bins, settings.feature_dim))
            width *= settings.feature_dim
        for _ in range(settings.hidden_layers):
            layers += [*encoders.dense(width, settings.hidden_dim), nn.Dropout(settings.dropout)]
            width = settings.hidden_dim
        return encoders.encoder(layers, shape)

    def style_encoder(self, shape: Shape, settings: AutoencoderSettings) -> Network:
        return encoders.encoder(encoders.dense(shape[0], settings.hidden_dim), shape)

    def decoder(
        self, code_dim: int, outputs: int, shape: Shape, settings: AutoencoderSettings
    ) -> list[nn.Module]:
        return decoders.dense(code_dim, settings.hidden_dim, outputs)

    def default_recipe(self, inputs: Inputs) -> Recipe:
        features = inputs.shape[0]
        # Among hundreds of features, the classes lie apart already.
        epochs = inputs.epochs_to_see(20_000 if features >= 256 else 40_000)
        is_wide, has_few_rows = features >= 100, features >= 8 and inputs.count < 100 * features
        shared = {
            "epochs": epochs,
            "batch_size": 128,
            "learning_rate": 4e-3,
            # Decay acts at every step, so a longer run gets less of it.
            "weight_decay": round(min(1.0, 80_000 / (epochs * inputs.count)), 4),
            "dropout": 0.7 if is_wide else 0.5 if has_few_rows else 0.2,
            "input_dropout": 0.2 if is_wide or has_few_rows else 0.0,
            "label_smoothing": 0.1,
            # Both cost accuracy on held-out sources of a narrow table.
            "balance_domains": is_wide and inputs.imbalance <= MOST_REPEATS,
            "integrate_domain": 0.5 if is_wide else 0.0,
        }
        if not is_wide and inputs.count >= LONG_TABLE:
            # Such a step is mostly overhead. Half as many, at a higher rate, are as accurate.
            shared |= {"batch_size": 256, "learning_rate": 0.012, "hidden_dim": 256}
            shared["weight_decay"] = round(shared["weight_decay"] / 4, 4)
        if inputs.outcome == "number":
            shared |= _with_embeddings(inputs) | _FOR_NUMBERS
        return Recipe(
            shared,
            autoencoder={"log_scale": None},
            three_codes={"gamma_y": 1e5, "beta_y": 10.0, "beta_d": 1.0, "beta_x": 3.0},
            vbcls={"alpha": 0.01, "beta": 1e4},
        )

    def candidates(self, inputs: Inputs) -> list[Candidate]:
        linear = Candidate("linear", method="linear")
        if inputs.outcome == "number":
            return [linear, Candidate("network"), Candidate("mixed", method="mixed")]
        return [linear, Candidate("network"), Candidate("embeddings", _with_embeddings(inputs))]


def _with_embeddings(inputs: Inputs) -> Preset:
    """A wide table gets coarser embeddings and fewer steps, or it would take many times as long."""
    features = inputs.shape[0]
    seen = 120_000 if features < 256 else 40_000
    epochs = min(max(10, math.ceil(seen / inputs.count)), 80)
    return {
        "feature_bins": min(max(4, 4096 // features), 32),
        "feature_dim": 4 if features < 256 else 2,
        "hidden_layers": 2,
        "hidden_dim": 128,
        "epochs": epochs,
        "batch_size": 256,
        "learning_rate": 0.015,
        "weight_decay": round(0.7 * min(1.0, 120_000 / (epochs * inputs.count)), 4),
        "dropout": 0.3,
        "input_dropout": 0.0,
    }
