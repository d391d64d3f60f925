"""`decisions.json`: what was asked of a run's decisions, and the cutoffs that give it."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel

from pyro_dg.console import log
from pyro_dg.errors import unknown_name
from pyro_dg.outcomes.numbers.metrics import widths
from pyro_dg.runs.folder import ADAPTATION, DECISIONS, RunFolder

Unit = Literal["input", "group"]
SET_SEPARATOR = "|"


class Threshold(BaseModel):
    """The `positive` class is called where its probability is at least `cutoff`."""

    positive: str
    sensitivity: float | None
    specificity: float | None
    cutoff: float

    def calls(self, p: np.ndarray, classes: Sequence[str]) -> np.ndarray:
        """The positive class, or else the most probable of the others."""
        k = classes.index(self.positive)
        others = np.where(np.arange(len(classes)) == k, -1, p).argmax(1)
        return np.where(p[:, k] >= np.float32(self.cutoff), k, others)


class Sets(BaseModel):
    """A set holds the most probable class, and each class that reaches its cutoff."""

    coverage: float
    each_class: bool
    cutoffs: dict[str, float]

    def members(self, p: np.ndarray, classes: Sequence[str]) -> np.ndarray:
        cutoffs = np.array([self.cutoffs.get(name, np.inf) for name in classes], np.float32)
        return (p >= cutoffs) | (p.argmax(1)[:, None] == np.arange(len(classes)))


class Intervals(BaseModel):
    """A number's conformal interval is its 90% interval, stretched about its value by `factor`."""

    coverage: float
    factor: float

    def ends(self, p: np.ndarray) -> np.ndarray:
        return p[:, :1] + self.factor * (p[:, 1:3] - p[:, :1])


class Referral(BaseModel):
    """Refers where the highest probability is under `cutoff`, or the 90% interval is wider."""

    share: float
    cutoff: float
    cutoff_of_folds: float | None = None
    """What refers that share of the folds' intervals, which are wider than the final model's."""

    def applies(self, p: np.ndarray, classes: Sequence[str]) -> np.ndarray:
        return p.max(1) < np.float32(self.cutoff) if classes else widths(p) > self.cutoff


class Rules(BaseModel):
    """For single inputs, or for whole groups."""

    threshold: Threshold | None = None
    sets: Sets | None = None
    intervals: Intervals | None = None
    referral: Referral | None = None

    @property
    def positive(self) -> str | None:
        return self.threshold.positive if self.threshold else None

    def of_held_out(self) -> Self:
        """As they apply to the rows that they were fitted on."""
        if not (self.referral and (cutoff := self.referral.cutoff_of_folds)):
            return self
        return self.model_copy(
            update={"referral": Referral(share=self.referral.share, cutoff=cutoff)}
        )

    def calls(self, p: np.ndarray, classes: Sequence[str]) -> np.ndarray:
        return self.threshold.calls(p, classes) if self.threshold else p.argmax(1)

    def refers(self, p: np.ndarray, classes: Sequence[str]) -> np.ndarray | None:
        """Whether a person should look at each row. None if no rule refers."""
        reasons = []
        if self.sets:
            reasons.append(self.sets.members(p, classes).sum(1) > 1)
        if self.referral:
            reasons.append(self.referral.applies(p, classes))
        return np.any(reasons, axis=0) if reasons else None


NO_RULES = Rules()


class Decisions(BaseModel):
    per: dict[Unit, Rules] = {}

    @classmethod
    def read(cls, folder: RunFolder, classes: Sequence[str]) -> Self:
        """Without the file, there are no rules. Those for numbers do not outlast adapting."""
        if not folder.has(DECISIONS) or (not classes and folder.has(ADAPTATION)):
            return cls(per={})  # quicker than a copy of the default
        content = folder.read_json(DECISIONS)
        with folder.reading(DECISIONS):
            decisions = cls(**content)
            for rules in decisions.per.values():
                names_others = rules.sets and set(rules.sets.cutoffs) != set(classes)
                if names_others or rules.positive not in (None, *classes):
                    raise ValueError("its classes are not the run's")
        return decisions

    def of_split(self, split: str) -> Self:
        if split == "test":
            return self
        return type(self)(per={unit: rules.of_held_out() for unit, rules in self.per.items()})

    def rules_per(self, row: str) -> Rules:
        """For predictions with a row for each "input", "group" or "folder"."""
        if row not in (known := ("input", "group", "folder")):
            raise unknown_name("unit", row, known)
        unit: Unit = "input" if row == "input" else "group"
        if self.per and unit not in self.per:
            log.warning(
                f"The run's decisions were not fitted per {unit}, and so are left out. To fit "
                f"them: pyro-dg decide --per {unit}"
            )
        return self.per.get(unit, NO_RULES)
