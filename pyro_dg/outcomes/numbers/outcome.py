"""Numbers as an outcome. Networks see them standardized, and all else in the user's units."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from pyro_dg.datasets.examples import Examples, names_of
from pyro_dg.errors import InputError
from pyro_dg.nets.regression import Regressor, StudentT, as_logits, upper_quantile
from pyro_dg.outcomes.base import CaptionedFigure, NearChance, Outcome
from pyro_dg.outcomes.intervals import independent_units
from pyro_dg.outcomes.labelled import Labelled
from pyro_dg.outcomes.numbers import metrics
from pyro_dg.outcomes.numbers.amounts import Amount, as_cells, decimals_for
from pyro_dg.outcomes.numbers.calibration import ErrorCalibration, restated
from pyro_dg.outcomes.numbers.information import mutual_information
from pyro_dg.outcomes.numbers.prior import PriorGivenNumber, Standardized
from pyro_dg.outcomes.pooling import Pool
from pyro_dg.outcomes.referral import referral_curve

COLUMNS = ("value", "lower", "upper", "df")
"""Of `p`: a Student's t by its centre, its 90% interval and its degrees of freedom."""
NEAR_THE_MEAN = 0.95
"""An RMSE above this share of that of the training mean is little better."""
_LEVELS = (-1.5, -0.75, 0.0, 0.75, 1.5)


@dataclass(frozen=True)
class Numbers(Outcome):
    name = "number"
    plural = "numbers"
    explained_as = "units of the outcome"
    selections = ("rmse",)
    headline: ClassVar = {"rmse": "RMSE", "mae": "MAE", "r2": "R2", "coverage": "coverage"}
    exported_as = "prediction"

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

    def is_like(self, other: "Numbers") -> bool:
        """Whether the two may be one quantity in one unit, as at two sites."""
        narrow, wide = sorted((self.scale, other.scale))
        return abs(self.centre - other.centre) < 5 * wide < 50 * narrow

    @property
    def logit_count(self) -> int:
        return 3

    @property
    def decimals(self) -> int:
        return decimals_for(self.scale)

    def encode(self, examples: Examples) -> Examples:
        return examples

    def targets(self, examples: Examples) -> np.ndarray:
        return self.standardized(examples.values).astype(np.float32)

    def standardized(self, values: Any) -> Any:
        return (values - self.centre) / self.scale

    def in_units(self, y: Any) -> Any:
        return self.centre + self.scale * y

    def restated(self, logits: np.ndarray, theirs: Outcome) -> np.ndarray:
        assert isinstance(theirs, Numbers)
        return restated(logits, theirs.scale / self.scale, self.standardized(theirs.centre))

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
        loc, log_scale, log_excess = logits[..., :3].unbind(-1)
        squared = ((2 * log_scale).exp() + (loc - loc.mean(0)).square()).mean(0)
        return as_logits(loc.mean(0), squared.log() / 2, log_excess.mean(0))

    def mutual_information(self, logits: Tensor) -> Tensor:
        return mutual_information(StudentT(logits.double()))

    def calibration(self) -> ErrorCalibration:
        return ErrorCalibration()

    def predictive(self, logits: Tensor) -> Tensor:
        """In float64, since an outcome may lie far from 0."""
        t = StudentT(logits)
        half = t.scale * upper_quantile(t.df)
        standardized = torch.stack([t.loc, t.loc - half, t.loc + half], -1).double()
        return torch.cat([self.in_units(standardized), t.df[..., None].double()], -1)

    def pooled(self, p: np.ndarray, pool: Pool) -> np.ndarray:
        """The errors within a group may well agree, so its interval is as wide as its inputs'."""
        return pool.mean(p, float)

    def columns(self, p: np.ndarray) -> dict[str, Any]:
        *amounts, df = p.T
        cells = [as_cells(own, self.decimals) for own in amounts]
        return dict(zip(COLUMNS, [*cells, df.round(3)], strict=True))

    def answers(self, p: np.ndarray) -> dict[str, list[Any]]:
        return {name: own.tolist() for name, own in zip(COLUMNS[:3], p.T, strict=False)}

    def explained(self, logits: Tensor, p: Tensor) -> Tensor:
        return self.in_units(logits[..., 0].double())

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
        return metrics.measure(rows.y, rows.p, rows.domains, self.centre)

    def metrics_in_depth(self, rows: Labelled) -> dict[str, Any]:
        return self.metrics(rows) | {
            "groups": int(independent_units(rows.groups).max() + 1),
            "intervals": metrics.intervals(rows.y, rows.p, rows.groups),
            "referral": referral_curve("rmse", metrics.rmse_of_the_rest(rows.y, rows.p)),
        }

    def paired_differences(self, rows: Labelled, first: Labelled) -> dict[str, dict[str, Any]]:
        return metrics.paired_differences(rows.y, rows.p, first.p, rows.groups)

    def merits(self, rows: Labelled) -> np.ndarray:
        return -np.square(rows.p[:, 0] - rows.y) / len(rows)

    def near_chance(self, results: Mapping[str, Mapping[str, Any]]) -> list[NearChance]:
        found = []
        for split, result in results.items():
            ours, theirs = Amount(result["rmse"]), Amount(result["rmse_of_the_mean"])
            if ours > NEAR_THE_MEAN * theirs:
                figures = (
                    f"its RMSE is {ours:f} where always giving the training mean has {theirs:f}"
                )
                state = f"{'little' if ours < theirs else 'no'} better than the mean"
                found.append(NearChance(split, figures, state))
        return found

    def levels(self) -> dict[str, float]:
        decimals = decimals_for(self.scale, 2)
        return {f"{Amount(self.in_units(y), decimals):f}": y for y in _LEVELS}

    def figures(
        self, splits: Mapping[str, Labelled], threshold: tuple[str, float] | None
    ) -> Iterator[CaptionedFigure]:
        from pyro_dg.outcomes.numbers.figures import captioned  # matplotlib is slow to import

        return captioned(splits)
