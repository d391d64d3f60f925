"""All that training and prediction may ask about what is predicted."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from torch import Tensor, nn

from pyro_dg.datasets.examples import Examples
from pyro_dg.outcomes.labelled import Labelled
from pyro_dg.outcomes.pooling import Pool

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Features:
    """What the networks made of a batch besides its logits, each as [1, batch, ...]."""

    blocks: list[Tensor]
    """The encoders' outputs. Empty unless a head `uses_features`."""
    topics: Tensor | None
    x_linear: Tensor | None = None


class Head(nn.Module):
    """A step after the networks, from logits to logits. It answers each input alone."""

    uses_features: ClassVar[bool] = False

    def forward(self, logits: Tensor, features: Features | None) -> Tensor:
        raise NotImplementedError


class Calibration(Head, ABC):
    """Changes nothing until it is fitted."""

    def fit_prior(self, drawn: Examples) -> None:
        """From training examples, each as often as the sampler draws it."""

    @abstractmethod
    def fit(self, logits: np.ndarray, y: np.ndarray, d: np.ndarray, weights: np.ndarray) -> None:
        """From held-out examples: their logits, `targets` and domains, and how much each counts."""

    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """For `metrics.json`."""


class CaptionedFigure(NamedTuple):
    title: str
    caption: str
    figure: "Figure"


@dataclass(frozen=True)
class NearChance:
    """A split on which a run does little better than one that ignores its inputs."""

    split: str
    figures: str
    """Those that show it, in words."""
    state: str = "near chance"
    is_in_doubt: bool = False
    """The figure is better than that, but too few examples stand behind it."""
    ranks_well: bool = False
    """The probabilities tell two classes apart, so that only a threshold is lacking."""

    def __str__(self) -> str:
        return (
            self.figures
            + ", and there are too few examples to tell the two apart" * self.is_in_doubt
        )


class Outcome(ABC):
    """The outcome of one run.

    A model gives `logits`, the unconstrained parameters of p(y | x). `predictive` turns them into
    the parameters `p` of a prediction, [inputs, parameters], such as the classes' probabilities.
    """

    name: ClassVar[str]
    """As in a method's `Needs`."""
    plural: ClassVar[str]
    explained_as: ClassVar[str]
    """The unit of `explained`."""
    selections: ClassVar[tuple[str, ...]]
    """The metrics by which validation can select an epoch. The first is the usual one."""
    headline: ClassVar[Mapping[str, str]]
    """The metrics of a short table with their headings, the main one first."""
    exported_as: ClassVar[str]
    """What an exported model calls `p`."""

    @property
    def decimals(self) -> int:
        """With which an answer is shown."""
        return 3

    @property
    @abstractmethod
    def logit_count(self) -> int: ...

    @property
    def classes(self) -> tuple[str, ...]:
        """Those that the networks predict, if any."""
        return ()

    @abstractmethod
    def encode(self, examples: Examples) -> Examples:
        """The examples with `y` as the run has it, and `is_labelled` where that is known."""

    @abstractmethod
    def targets(self, examples: Examples) -> np.ndarray:
        """The labels of encoded examples as `batch.y` has them."""

    @abstractmethod
    def require_learnable(self, train: Examples) -> None:
        """Refuse training labels that do not vary."""

    @abstractmethod
    def head(self, in_features: int, label_smoothing: float) -> nn.Module:
        """p(y | features)."""

    @abstractmethod
    def marginal(self) -> nn.Module:
        """p(y), called without arguments."""

    @abstractmethod
    def conditional_prior(self, dim: int) -> nn.Module:
        """p(z | y), called with a batch's `y` and `has_all_labels`."""

    @abstractmethod
    def mixture(self, logits: Tensor) -> Tensor:
        """From those of an ensemble's members, [members, ...], the logits of their mean."""

    def restated(self, logits: np.ndarray, theirs: "Outcome") -> np.ndarray:
        """From the logits of a fold, whose own training examples have settled `theirs`."""
        return logits

    @abstractmethod
    def mutual_information(self, logits: Tensor) -> Tensor:
        """In nats, of the outcome and which of the draws [draws, ..., logits] is true."""

    @abstractmethod
    def calibration(self) -> Calibration: ...

    @abstractmethod
    def predictive(self, logits: Tensor) -> Tensor: ...

    @abstractmethod
    def pooled(self, p: np.ndarray, pool: Pool) -> np.ndarray:
        """One prediction for each group of inputs."""

    @abstractmethod
    def columns(self, p: np.ndarray) -> dict[str, Any]:
        """Those of a table of predictions, by their headers."""

    @abstractmethod
    def answers(self, p: np.ndarray) -> dict[str, list[Any]]:
        """The few columns that state each answer, for an explanation."""

    @abstractmethod
    def explained(self, logits: Tensor, p: Tensor) -> Tensor:
        """The number that `explain` divides among an input's parts, where the whole gave `p`."""

    @abstractmethod
    def label_cells(self, examples: Examples) -> list[Any]:
        """The labels of encoded examples for such a table, with "" for an unknown one."""

    @abstractmethod
    def from_table(self, columns: Mapping[str, np.ndarray], labels: np.ndarray) -> Labelled:
        """The reverse of `columns` and `label_cells`, with each row's domain, group and path."""

    @abstractmethod
    def score(self, metric: str, examples: Examples, p: np.ndarray) -> float:
        """The figure by which an epoch is selected. Higher is better."""

    @abstractmethod
    def labelled(self, examples: Examples, p: np.ndarray) -> Labelled:
        """The predictions `p` of encoded examples, beside the labels of those that have one."""

    @abstractmethod
    def metrics(self, rows: Labelled) -> dict[str, Any]:
        """Overall and `by_domain`, for `metrics.json`."""

    @abstractmethod
    def metrics_in_depth(self, rows: Labelled) -> dict[str, Any]:
        """The same and more, with intervals, for `evaluate`."""

    @abstractmethod
    def paired_differences(self, rows: Labelled, first: Labelled) -> dict[str, dict[str, Any]]:
        """Each metric's `difference` and `interval`, between two runs on the same examples."""

    @abstractmethod
    def merits(self, rows: Labelled) -> np.ndarray:
        """Each example's part in the sum by which `auto` chooses. Higher is better."""

    @abstractmethod
    def near_chance(self, results: Mapping[str, Mapping[str, Any]]) -> list[NearChance]:
        """From the metrics of each split, those that are."""

    @abstractmethod
    def levels(self) -> dict[str, float]:
        """The labels that `generate` asks for, by name, as `batch.y` has them."""

    @abstractmethod
    def figures(
        self, splits: Mapping[str, Labelled], threshold: tuple[str, float] | None
    ) -> Iterator[CaptionedFigure]:
        """For the report. `threshold` is a decision's positive label and cutoff."""
