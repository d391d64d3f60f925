"""The contract between a method and the training loop."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from pydantic import Field
from torch import nn

from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.feeding.sampling import Sampler, SamplingSettings
from pyro_dg.guides.base import Guide
from pyro_dg.models.base import Model
from pyro_dg.nets.settings import AutoencoderSettings, EncoderSettings
from pyro_dg.zoo.presets import Inputs, Preset, default_recipe, paper_recipe

Weight = Annotated[float, Field(ge=0)]
SamplerFactory = Callable[[Examples, SamplingSettings], Sampler]


@dataclass(frozen=True)
class Phase:
    """One stretch of SVI. The last phase of a method selects its result."""

    name: str
    model: nn.Module
    guide: nn.Module
    weights: Mapping[str, float]
    sampler: SamplerFactory = Sampler
    share_of_epochs: float = 1.0
    """Its length, as a multiple of the `epochs` setting."""


@dataclass(frozen=True)
class Needs:
    """What a method asks of its data. Training examples that fall short are left out."""

    labels: bool = True
    domains: bool = False
    two_domains: bool = False
    images: bool = False


class Method(EncoderSettings):
    """A model, a guide and a weight per site. Its fields are the method's settings."""

    model: ClassVar[type[Model]]
    guide: ClassVar[type[Guide]] = Guide

    def weights(self) -> dict[str, float]:
        """The sites whose weight is not 1."""
        return {}

    def needs(self) -> Needs:
        return Needs()

    def sampler(self) -> SamplerFactory:
        return Sampler

    def phases(self, model: Any, guide: Any) -> list[Phase]:
        return [Phase("main", model, guide, self.weights(), self.sampler())]

    @classmethod
    def default_preset(cls, inputs: Inputs) -> Preset:
        return default_recipe(inputs)

    @classmethod
    def paper_preset(cls, inputs: Inputs) -> Preset:
        return paper_recipe(inputs)


class AutoencoderMethod(Method, AutoencoderSettings):
    """A method whose model has a `Likelihood`."""

    @classmethod
    def default_preset(cls, inputs: Inputs) -> Preset:
        return super().default_preset(inputs) | ({"log_scale": None} if inputs.is_vector else {})

    @classmethod
    def paper_preset(cls, inputs: Inputs) -> Preset:
        decoder = {"networks": "paper", "decoder_size": 64, "log_scale": None}
        return super().paper_preset(inputs) | decoder | {"warmup_epochs": 100}
