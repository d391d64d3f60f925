"""Numbers as an outcome. Networks see them standardized, and all else in the user's units."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from pyro_dg.datasets.examples import Examples, names_of
from pyro_dg.errors import InputError
from pyro_dg.nets.regression import Regressor, StudentT, as_logits, upper_quantile
from pyro_dg.outcomes.base import CaptionedFigure, Outcome
from pyro_dg.outcomes.labelled import Labelled
from pyro_dg.outcomes.numbers import metrics
from pyro_dg.outcomes.numbers.calibration import ErrorCalibration
from pyro_dg.outcomes.numbers.prior import PriorGivenNumber, Standardized
from pyro_dg.outcomes.pooling import Pool

COLUMNS = ("value", "lower", "upper", "df")
"""Of `p`: a Student's t by its centre, its 90% interval and its degrees of freedom."""


@dataclass(frozen=True)
class Numbers(Outcome):
    name = "number"
    plural = "numbers"
    explained_as = "the outcome's units"
    selections = ("rmse",)

    centre: float
    scale: float
    count: int
    """Of the labelled training examples, whose mean and deviation the other two are."""

    @classmethod
    def of(cls, train: Examples) -> Self:
        known = train.labelled().values
        if not len(known):
            return cls(0.0, 0.0, 0)
        return cls(float(known.mean()), float(known.std()) * bool(np.ptp(known)), len(known))

    @property
    def logit_count(self) -> int:
        return 3

    def encode(self, examples: Examples) -> Examples:
        return examples

    def targets(self, examples: Examples) -> np.ndarray:
        return ((examples.values - self.centre) / self.scale).astype(np.float32)

    def require_learnable(self, train: Examples) -> None:
        if not self.scale:
            found = f"is {self.centre:g} in every" if self.count else "is missing from every"
            raise InputError(
                f"The outcome {found} training example, so there is nothing to learn. Choose "
                "another column with --set label_column=NAME, or add other examples."
            )

    def head(self, in_features: int, label_smoothing: float) -> nn.Module:
        return Regressor(in_features)

    def marginal(self) -> nn.Module:
        return Standardized()

    def conditional_prior(self, dim: int) -> nn.Module:
        return PriorGivenNumber(dim)

    def mixture(self, logits: Tensor) -> Tensor:
        """The members' disagreement adds to the squared scale."""
        loc, log_scale, log_excess = logits.unbind(-1)
        squared = ((2 * log_scale).exp() + (loc - loc.mean(0)).square()).mean(0)
        return as_logits(loc.mean(0), squared.log() / 2, log_excess.mean(0))

    def calibration(self) -> ErrorCalibration:
        return ErrorCalibration()

    def predictive(self, logits: Tensor) -> Tensor:
        """In float64, since an outcome may lie far from 0."""
        t = StudentT(logits)
        half = t.scale * upper_quantile(t.df)
        standardized = torch.stack([t.loc, t.loc - half, t.loc + half], -1).double()
        return torch.cat([self.centre + self.scale * standardized, t.df[..., None].double()], -1)

    def pooled(self, p: np.ndarray, pool: Pool) -> np.ndarray:
        """The errors within a group may well agree, so its interval is as wide as its inputs'."""
        return pool.mean(p, float)

    def columns(self, p: np.ndarray) -> dict[str, Any]:
        return dict(zip(COLUMNS, p.T, strict=True))

    def answers(self, p: np.ndarray) -> dict[str, list[Any]]:
        return {name: own.tolist() for name, own in zip(COLUMNS[:3], p.T, strict=False)}

    def explained(self, logits: Tensor, p: Tensor) -> Tensor:
        """The value, less the training mean."""
        return self.scale * logits[..., 0]

    def label_cells(self, examples: Examples) -> list[Any]:
        return ["" if np.isnan(value) else value for value in examples.values.tolist()]

    def from_table(self, columns: Mapping[str, np.ndarray], labels: np.ndarray) -> Labelled:
        p = np.stack([columns[name] for name in COLUMNS], 1).astype(float)
        names = columns["domain"], columns["group"], columns["path"]
        return Labelled(labels.astype(float), p, *names, ())

    def score(self, metric: str, examples: Examples, p: np.ndarray) -> float:
        return -metrics.overall_metrics(examples.values, p)[metric]

    def labelled(self, examples: Examples, p: np.ndarray) -> Labelled:
        names = names_of(examples.d, examples.domains), examples.groups, examples.paths
        return Labelled(examples.values, p, *names, ()).take(examples.is_labelled)

    def metrics(self, rows: Labelled) -> dict[str, Any]:
        return metrics.measure(rows.y, rows.p, rows.domains)

    def metrics_in_depth(self, rows: Labelled) -> dict[str, Any]:
        return self.metrics(rows)

    def figures(
        self, splits: Mapping[str, Labelled], threshold: tuple[str, float] | None
    ) -> Iterator[CaptionedFigure]:
        return iter(())
