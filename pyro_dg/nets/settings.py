"""Settings of the networks."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field

from pyro_dg.options import Options

BUILT_IN_BACKBONES = ("auto", "compact", "paper")


class EncoderSettings(Options):
    backbone: str = "auto"
    """The class encoder: auto, compact, paper, alexnet, resnet18, timm:NAME, hf:NAME, FILE.py:f."""
    backbone_size: int | None = Field(None, ge=8, le=2048)
    """Side, in pixels, to which a pretrained backbone resizes the images that are read."""
    backbone_weights: Path | None = None
    """A local weights file for a pretrained backbone."""
    freeze: bool = False
    """Extract the pretrained backbone's features once, and train on those."""
    keep_statistics: bool = False
    """Fine-tuning leaves a pretrained backbone's BatchNorm statistics as they are."""
    spectrogram: bool = False
    """Encode and explain a signal's log spectrogram, in place of its samples."""
    signal_encoder: Literal["waveform", "trends", "both"] = "waveform"
    """What the class encoder reads in a signal's samples. For numbers, a trial chooses."""
    latent_dim: int = Field(32, ge=1)
    """Size of each latent code, and of a baseline's last hidden layer."""
    hidden_dim: int = Field(512, ge=1)
    """Width of the hidden layers for feature vectors."""
    hidden_layers: int = Field(1, ge=1)
    """How many of them the class encoder has."""
    feature_bins: int = Field(0, ge=0)
    """Embed each feature of a vector, by functions that are linear in this many bins. 0 is off."""
    feature_dim: int = Field(4, ge=1)
    """Size of each feature's embedding."""
    dropout: float = Field(0.0, ge=0, lt=1)
    """Dropout on the class encoder's features."""
    input_dropout: float = Field(0.0, ge=0, lt=1)
    """Dropout on the class encoder's input, if that is a vector."""
    label_smoothing: float = Field(0.0, ge=0, lt=1)
    """Share of each label that the classifier's loss spreads over all classes."""

    _input_kind: str

    @property
    def input_kind(self) -> str:
        """The name of the kind of the networks' inputs. The data decides it, and no setting."""
        return self._input_kind

    def for_kind(self, kind: str) -> Self:
        copy = self.model_copy()
        copy._input_kind = kind
        return copy

    @property
    def is_pretrained(self) -> bool:
        return self.backbone not in BUILT_IN_BACKBONES


class AutoencoderSettings(EncoderSettings):
    networks: Literal["compact", "paper"] = "compact"
    """The decoder, and the encoders other than the class encoder."""
    decoder_size: int = Field(32, ge=8)
    """The likelihood explains a copy of the image with at most this many pixels a side."""
    pixel_likelihood: Literal["logistic", "normal"] = "logistic"
    """A logistic in 256 bins, or a Normal. Vectors and signals always get a Normal."""
    log_scale: float | None = Field(-3.0, ge=-7, le=3)
    """The likelihood's fixed log-scale. With none, the decoder predicts it."""
