"""All that the rest of the package may ask about a kind of input."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import pyro.distributions as dist
import torch.nn.functional as F
from torch import Tensor, nn

from pyro_dg.datasets.examples import Shape
from pyro_dg.datasets.feeding.batches import Preprocessor
from pyro_dg.datasets.reader import Reader
from pyro_dg.datasets.reading import READERS
from pyro_dg.kinds.flags import Reliance
from pyro_dg.kinds.parts.base import Parts
from pyro_dg.kinds.recipe import Candidate, Inputs, Recipe, paper_recipe
from pyro_dg.nets.backbones import BackboneRecipe
from pyro_dg.nets.network import Network
from pyro_dg.nets.settings import AutoencoderSettings, EncoderSettings

LEAST_SCALE = 0.1


class Kind(ABC):
    """Holds no state. A `shape` is that of one input, and a `schema` is its reader's."""

    name: ClassVar[str]
    augmentations: ClassVar[tuple[str, ...]] = ()
    takes_backbones: ClassVar[bool] = False
    generates_draws: ClassVar[bool] = False
    """Whether a generated input is a draw from the likelihood, and not its centre."""
    why_no_graph: ClassVar[str | None] = None
    """Why its runs cannot be exported as ONNX or .pt2, if they cannot."""
    picture: Callable[[np.ndarray], np.ndarray] | None = None
    """From inputs [..., *shape], stored or as in `batch.x`, to images [..., C, H, W] in [0, 1]."""
    parts: Callable[[Any], Parts] | None = None
    """From a schema to the parts of an input, among which `explain` divides an answer."""
    decoder: Callable[[int, int, Shape, AutoencoderSettings], list[nn.Module]] | None = None
    """Takes a code's size, `outputs` and a shape. Gives the layers from a code to that shape, with
    `outputs` in place of its first dimension. Only methods with a likelihood need it."""

    @property
    def reader(self) -> Reader:
        return READERS[self.name]

    @property
    def plural(self) -> str:
        return self.reader.plural

    @property
    def has_features(self) -> bool:
        return self.reader.has_features

    @abstractmethod
    def preprocessor(self, input_shape: Shape, x_shape: Shape, domains: int) -> Preprocessor:
        """Scales and augments stored inputs."""

    def flags(
        self, inputs: np.ndarray, preprocessor: Preprocessor, reliance: Reliance
    ) -> np.ndarray:
        """For each stored input, why a model cannot judge it, or ""."""
        return np.full(len(inputs), "", object)

    def with_gaps(self, inputs: np.ndarray, schema: Any) -> np.ndarray:
        """Stored inputs with NaN for what tells a model nothing, such as a new category."""
        return inputs

    def as_read(self, inputs: Tensor, schema: Any) -> Tensor:
        """What the reader does to an array of the right shape, for an exported model to do."""
        return inputs

    def made_up(self, count: int, shape: Shape, preprocessor: Preprocessor) -> np.ndarray:
        """Inputs of the type and range of real ones, always the same, to check an export with."""
        noise = np.random.default_rng(0).standard_normal((count, *shape), np.float32)
        return preprocessor.shift.numpy() + preprocessor.scale.numpy() * noise

    def input_notes(self, schema: Any) -> dict[str, Any]:
        """As JSON: how the user of an exported model makes its input from their own data."""
        return {}

    def explained_shape(self, shape: Shape, settings: EncoderSettings) -> Shape:
        """The shape of `batch.x`, which a likelihood explains."""
        return shape

    def pixel_count(self, shape: Shape) -> int | None:
        """For bits per pixel. None if such inputs have no pixels."""
        return None

    @abstractmethod
    def class_encoder(
        self, shape: Shape, settings: EncoderSettings, backbone: BackboneRecipe | None
    ) -> Network:
        """A saved run's `backbone` recipe needs no download."""

    def style_encoder(self, shape: Shape, settings: AutoencoderSettings) -> Network:
        """The encoder of the latents that are not the class's."""
        return self.class_encoder(shape, settings, None)

    def bounded_scale(self, raw_scale: Tensor) -> Tensor:
        """Without a floor, the likelihood would spend itself on the inputs that never vary."""
        return LEAST_SCALE + F.softplus(raw_scale)

    def likelihood(
        self, loc: Tensor, scale: Tensor, settings: AutoencoderSettings
    ) -> dist.TorchDistribution:
        """The distribution of each number in an input, given the decoder's output."""
        return dist.Normal(loc, scale)

    @abstractmethod
    def default_recipe(self, inputs: Inputs) -> Recipe: ...

    def candidates(self, inputs: Inputs) -> list[Candidate]:
        """For `train auto`. The simplest comes first, and wins a tie."""
        return [Candidate("network")]

    def paper_recipe(self, inputs: Inputs) -> Recipe:
        return paper_recipe(inputs, epochs=500, vbcls_rate=1e-4)
