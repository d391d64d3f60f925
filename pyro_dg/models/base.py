"""What every model is given, and what it must offer."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from torch import Tensor, nn

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.kinds import KINDS
from pyro_dg.nets.network import Network
from pyro_dg.outcomes.base import Outcome
from pyro_dg.outcomes.classes.outcome import Classes
from pyro_dg.outcomes.numbers.outcome import Numbers


@dataclass(frozen=True)
class Problem:
    """All that a model may know of its data. A run stores it."""

    kind: str = field(kw_only=True)
    """Of the model's inputs: "vector" behind a frozen backbone."""
    input_shape: tuple[int, ...]
    """The shape of one input, which is that of `batch.x_aug` unless it becomes a spectrogram."""
    x_shape: tuple[int, ...]
    """The shape of one example of `batch.x`."""
    classes: tuple[str, ...]
    domains: tuple[str, ...]
    """The domains of the training data."""
    class_counts: tuple[float, ...]
    domain_counts: tuple[float, ...]
    class_counts_by_domain: tuple[tuple[float, ...], ...]
    """Class-balanced sampling evens the class counts out."""
    backbone_recipe: dict[str, Any] | None = None
    """How a saved run rebuilds its pretrained backbone."""
    balances_domains: bool = False
    """Whether training draws every domain equally often, whatever its count."""
    numbers: Numbers | None = None
    """The outcome, if it is a number. There are then no classes."""
    data_size: int | None = None
    """The number of training examples."""

    @property
    def outcome(self) -> Outcome:
        return self.numbers or Classes(self.classes, self.class_counts)


class Model(nn.Module):
    """A Pyro model: `forward(batch)` holds the sites, and `logits` predicts the class."""

    auxiliary: ClassVar[frozenset[str]] = frozenset({"y"})
    """Sites that are part of the objective, but not of the bound on log p(x | y)."""
    classifies_from: ClassVar[tuple[str, ...]] = ()
    """The latents that `logits` needs. A model without any is a baseline, and has no ELBO."""
    topic_site: ClassVar[str | None] = None
    """The latent that predictions report as topics."""
    style_site: ClassVar[str | None] = None
    """The latent by which predictions measure novelty."""
    differentiates: ClassVar[bool] = False
    """Whether it takes gradients of its own. They then work in every mode, and to any order."""
    records: ClassVar[tuple[str, ...]] = ()
    """The buffers that hold single training examples. An exported run has zeros there."""
    skips_unknown_labels: ClassVar[bool] = False
    """Whether `forward` passes over a label of -1. A method that needs labels then self-trains."""

    def __init_subclass__(cls, **options: Any):
        super().__init_subclass__(**options)
        if "forward" in vars(cls):  # another `forward` must say so for itself
            cls.skips_unknown_labels = vars(cls).get("skips_unknown_labels", False)

    def __init__(self, problem: Problem, settings: Any):
        super().__init__()
        self.problem = problem
        self.settings = settings

    def logits(self, batch: Batch, latents: Mapping[str, Tensor]) -> Tensor:
        """Class logits, given the guide's point estimates of the latents."""
        raise NotImplementedError

    def after_init_from(self, loaded: Collection[str]) -> None:
        """Renew any copy of the first weights. `loaded` holds the keys of the state that came."""

    def new_class_encoder(self) -> Network:
        """A new encoder for `batch.x_aug`, on the chosen backbone."""
        shape, backbone = self.problem.input_shape, self.problem.backbone_recipe
        return KINDS[self.problem.kind].class_encoder(shape, self.settings, backbone)
