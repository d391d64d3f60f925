"""Classes as an outcome: y is an index into their names, and p holds their probabilities."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.special import entr

from pyro_dg.datasets.examples import UNKNOWN, Examples, names_of
from pyro_dg.errors import InputError, listed
from pyro_dg.inference.conditional_prior import ConditionalPrior, Shares
from pyro_dg.nets.heads import Classifier
from pyro_dg.outcomes.base import CaptionedFigure, NearChance, Outcome
from pyro_dg.outcomes.classes import chance, metrics
from pyro_dg.outcomes.classes.calibration import TemperatureScaling
from pyro_dg.outcomes.labelled import Labelled, widened
from pyro_dg.outcomes.pooling import Pool
from pyro_dg.outcomes.referral import mean_of_the_rest, referral_curve

_LOG_OF_NEVER = -1e3  # finite, so that two odds have a difference


@dataclass(frozen=True)
class Classes(Outcome):
    name = "class"
    plural = "classes"
    explained_as = "log-odds"
    selections = ("accuracy", "balanced_accuracy", "auroc")
    headline: ClassVar = {"accuracy": "accuracy", "balanced_accuracy": "balanced", "auroc": "AUROC"}
    exported_as = "probabilities"

    names: tuple[str, ...]
    counts: tuple[float, ...] = ()
    """Of the training examples."""
    test_only: tuple[str, ...] = ()
    """Classes that no source has. They are numbered last, and count as errors."""

    @property
    def logit_count(self) -> int:
        return len(self.names)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.names

    @property
    def scored(self) -> tuple[str, ...]:
        return self.names + self.test_only

    def encode(self, examples: Examples) -> Examples:
        """Labels are matched by name, in any letter case."""
        index = {name.casefold(): k for k, name in enumerate(self.scored)}
        index |= {name: k for k, name in enumerate(self.scored)}
        codes = {n: index.get(n, index.get(n.casefold(), UNKNOWN)) for n in examples.classes}
        if strangers := sorted(n for n in examples.present_classes if codes[n] == UNKNOWN):
            raise InputError(
                f"The run does not know these classes: {listed(strangers)}. It knows "
                f"{listed(self.scored)}. Rename or remove them."
            )
        y = np.array([*(codes[name] for name in examples.classes), UNKNOWN])[examples.y]
        return replace(examples, y=y, classes=self.scored)

    def targets(self, examples: Examples) -> np.ndarray:
        """The networks have no place for a class that only the test data has."""
        return np.where(examples.y < len(self.names), examples.y, UNKNOWN)

    def require_learnable(self, train: Examples) -> None:
        if len(train.present_classes) < 2:
            only = "".join(f" Each label is {name!r}." for name in train.present_classes)
            raise InputError(
                "The training data must have labelled examples of at least two classes, or a "
                f"number that varies.{only} Choose another column with --set label_column=NAME, "
                "or see how the labels were read with: pyro-dg data PATH"
            )

    def head(self, in_features: int, label_smoothing: float) -> nn.Module:
        return Classifier(in_features, len(self.names), label_smoothing)

    def marginal(self) -> nn.Module:
        return Shares(self.counts)

    def conditional_prior(self, dim: int) -> nn.Module:
        return ConditionalPrior(self.counts, dim)

    def mixture(self, logits: Tensor) -> Tensor:
        return logits.log_softmax(-1).logsumexp(0)

    def mutual_information(self, logits: Tensor) -> Tensor:
        p = logits.double().softmax(-1)
        return (entr(p.mean(0)) - entr(p).mean(0)).sum(-1).clamp(min=0)

    def calibration(self) -> TemperatureScaling:
        return TemperatureScaling(self.counts)

    def predictive(self, logits: Tensor) -> Tensor:
        return logits.softmax(-1)

    def pooled(self, p: np.ndarray, pool: Pool) -> np.ndarray:
        return pool.mean(p)

    def columns(self, p: np.ndarray) -> dict[str, Any]:
        labels = np.array(self.names)[p.argmax(1)].tolist()
        return {"label": labels} | {f"p_{n}": own for n, own in zip(self.names, p.T, strict=True)}

    def answers(self, p: np.ndarray) -> dict[str, list[Any]]:
        return {"label": [self.names[k] for k in p.argmax(1)], "probability": p.max(1).tolist()}

    def explained(self, logits: Tensor, p: Tensor) -> Tensor:
        """The log-odds of the predicted class. Unlike its probability, they do not saturate."""
        log_p = logits.log_softmax(-1).nan_to_num(torch.nan, neginf=_LOG_OF_NEVER)
        label = p.argmax(-1, keepdim=True)
        return log_p.gather(-1, label)[..., 0] - log_p.scatter(-1, label, -torch.inf).logsumexp(-1)

    def label_cells(self, examples: Examples) -> list[Any]:
        return names_of(examples.y, self.scored).tolist()

    def from_table(self, columns: Mapping[str, np.ndarray], labels: np.ndarray) -> Labelled:
        index = {name: k for k, name in enumerate(self.scored)}
        y = np.array([index[label] for label in labels.tolist()])
        p = np.stack([columns[f"p_{name}"] for name in self.names], 1).astype(np.float32)
        return self._rows(y, p, columns["domain"], columns["group"], columns["path"])

    def score(self, metric: str, examples: Examples, p: np.ndarray) -> float:
        return metrics.score(metric, examples.y, p)

    def labelled(self, examples: Examples, p: np.ndarray) -> Labelled:
        domains = names_of(examples.d, examples.domains)
        rows = self._rows(examples.y, p, domains, examples.groups, examples.paths)
        return rows.take(examples.is_labelled)

    def metrics(self, rows: Labelled) -> dict[str, Any]:
        return metrics.measure(rows.y, rows.p, rows.domains)

    def metrics_in_depth(self, rows: Labelled) -> dict[str, Any]:
        found = metrics.measure_in_depth(rows.y, rows.p, rows.domains, rows.groups, rows.classes)
        rest = mean_of_the_rest(rows.is_right, rows.p.max(1))
        return found | {"referral": referral_curve("accuracy", rest)}

    def paired_differences(self, rows: Labelled, first: Labelled) -> dict[str, dict[str, Any]]:
        return metrics.paired_differences(rows.y, rows.p, first.p, rows.groups)

    def merits(self, rows: Labelled) -> np.ndarray:
        """They add up to the mean of plain and balanced accuracy."""
        sizes = np.bincount(rows.y)
        return rows.is_right * (1 / len(rows) + 1 / (np.count_nonzero(sizes) * sizes[rows.y])) / 2

    def near_chance(self, results: Mapping[str, Mapping[str, Any]]) -> list[NearChance]:
        return chance.near_chance(results, len(self.names))

    def levels(self) -> dict[str, float]:
        return {name: k for k, name in enumerate(self.names)}

    def figures(
        self, splits: Mapping[str, Labelled], threshold: tuple[str, float] | None
    ) -> Iterator[CaptionedFigure]:
        from pyro_dg.outcomes.classes.figures import captioned  # matplotlib is slow to import

        return captioned(splits, threshold)

    def _rows(self, y: np.ndarray, p: np.ndarray, *names: np.ndarray) -> Labelled:
        domains, groups, paths = names
        return Labelled(y, widened(p, self.scored), domains, groups, paths, self.scored)
