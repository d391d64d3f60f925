"""The contract between a method and the training loop."""

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Annotated, Any, ClassVar

from pydantic import Field
from torch import Tensor, nn

from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.datasets.feeding.sampling import (
    DomainSampler,
    PartialDomainSampler,
    Sampler,
    SamplingSettings,
)
from pyro_dg.guides.base import Guide
from pyro_dg.inference.checks.sites import auxiliary_sites
from pyro_dg.inference.objective import Objective, ObjectiveSettings
from pyro_dg.kinds import KINDS
from pyro_dg.kinds.recipe import Inputs, Preset, Recipe
from pyro_dg.models.base import Model
from pyro_dg.nets.settings import AutoencoderSettings, EncoderSettings

Weight = Annotated[float, Field(ge=0)]
SamplerFactory = Callable[[Examples, SamplingSettings], Sampler]

ROWS_CURE = (
    "For a row of each domain, return Needs(rows_by_domain=True) from the method's `needs`, and "
    "train on two or more domains."
)


CLASSES, ANY_OUTCOME = ("class",), ("class", "number")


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

    # The rest is filled in before training, and is not for a method to set.
    has_domain_latents: bool = False
    global_parameters: frozenset[Tensor] = frozenset()
    """Those of the global latents' posterior. Their prior takes the place of weight decay."""
    objective: ObjectiveSettings = field(default_factory=ObjectiveSettings)
    update: "Callable[[Step, Batch], None] | None" = None
    """The method's own, if it has one."""

    def new_objective(self, sampled: Collection[str] = ()) -> Objective:
        return Objective(self.objective, sampled, auxiliary_sites(self.model, self.guide))


@dataclass(frozen=True)
class Step:
    """What a method's own `update` works with."""

    phase: Phase
    parameters: list[nn.Parameter]
    learning_rate: float
    """Of this step, by the schedule."""
    loss: Callable[[Batch], Tensor]
    """The weighted objective for each example, ready for `backward`."""
    apply: Callable[[], None]
    """Has the run's optimizer apply each parameter's `grad`, and then clears it."""

    def descend(self, batch: Batch) -> None:
        self.loss(batch).backward()
        self.apply()


@dataclass(frozen=True)
class Needs:
    """What a method asks of its data. Training examples that fall short are left out."""

    labels: bool = True
    domains: bool = False
    two_domains: bool = False
    images: bool = False
    rows_by_domain: bool = False
    """Each row of a training batch holds one domain. Otherwise, all are pooled in one row."""
    one_process: str | None = None
    """Why the method cannot run under torchrun, as a clause to follow "because"."""
    outcomes: tuple[str, ...] = CLASSES
    """The kinds of outcome that it can predict."""
    vectors: bool = False
    """It takes only feature vectors: a table's, or a frozen backbone's."""
    pools_unknown_domains: bool = False
    """With `rows_by_domain`: examples of unknown domain stay, in steps of one pooled row."""


class Method(EncoderSettings):
    """A model, a guide and a weight per site. Its fields are the method's settings.

    Presets pass down one line of methods. A second base class only adds settings.
    """

    model: ClassVar[type[Model]]
    guide: ClassVar[type[Guide]] = Guide

    def weights(self) -> dict[str, float]:
        """The sites whose weight is not 1."""
        return {}

    def needs(self) -> Needs:
        return Needs()

    def sampler(self) -> SamplerFactory:
        needs = self.needs()
        if not needs.rows_by_domain:
            return Sampler
        return PartialDomainSampler if needs.pools_unknown_domains else DomainSampler

    def phases(self, model: Any, guide: Any) -> list[Phase]:
        return [Phase("main", model, guide, self.weights(), self.sampler())]

    def before_epoch(self, phase: Phase, epoch: int, batches: Iterator[Batch]) -> None:
        """A hook, in evaluation mode. `batches` are the clean training examples, in order."""

    def update(self, step: Step, batch: Batch) -> None:
        """One step of training. Override it to change the weights in another way than SVI does."""
        step.descend(batch)

    @property
    def owns_update(self) -> bool:
        return type(self).update is not Method.update

    @classmethod
    def preset(cls, name: str, inputs: Inputs) -> Preset:
        """An inherited preset gives way to the defaults that a subclass declares."""
        function = f"{name}_preset"
        heirs = takewhile(lambda heir: function not in vars(heir), cls.__mro__)
        declared = {name for heir in heirs for name in inspect.get_annotations(heir)}
        preset = {k: v for k, v in getattr(cls, function)(inputs).items() if k not in declared}
        if inputs.outcome == "class":
            return preset
        return {"selection": "rmse"} | preset | {"label_smoothing": 0.0, "integrate_domain": 0.0}

    @classmethod
    def default_preset(cls, inputs: Inputs) -> Preset:
        # A score is level long before the rate is down, and then picks an epoch by chance.
        selection = {} if inputs.stops_early or inputs.is_fine_tuned else {"selection": "last"}
        return default_recipe(inputs).shared | selection

    @classmethod
    def paper_preset(cls, inputs: Inputs) -> Preset:
        return paper_recipe(inputs).shared


class AutoencoderMethod(Method, AutoencoderSettings):
    """A method whose model has a `Likelihood`."""

    @classmethod
    def default_preset(cls, inputs: Inputs) -> Preset:
        return super().default_preset(inputs) | default_recipe(inputs).autoencoder

    @classmethod
    def paper_preset(cls, inputs: Inputs) -> Preset:
        return super().paper_preset(inputs) | paper_recipe(inputs).autoencoder


def default_recipe(inputs: Inputs) -> Recipe:
    return KINDS[inputs.kind].default_recipe(inputs)


def paper_recipe(inputs: Inputs) -> Recipe:
    return KINDS[inputs.kind].paper_recipe(inputs)
