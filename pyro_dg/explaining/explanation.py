"""What `explain` returns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from pyro_dg.datasets.traits import Traits
from pyro_dg.files import without_folders
from pyro_dg.host import with_isolated_methods
from pyro_dg.kinds.parts.base import Parts
from pyro_dg.outcomes.base import Outcome
from pyro_dg.outcomes.numbers.amounts import Amount
from pyro_dg.runs.outputs import require_room_for_picture

MOST_SHOWN = 8
"""Inputs in a terminal or a picture."""
_TOP_OVERALL, _TOP_OF_AN_INPUT = 10, 5


@with_isolated_methods
@dataclass(frozen=True, eq=False, kw_only=True)
class Explanation:
    """An input's score is that of the baseline plus the contributions of its parts."""

    paths: list[str] = field(repr=False)
    answers: dict[str, list[Any]] = field(repr=False)
    """As `predict` gives them, such as each `label` and its `probability`."""
    flags: np.ndarray = field(repr=False)
    scores: np.ndarray = field(repr=False)
    baseline_scores: np.ndarray = field(repr=False)
    contributions: np.ndarray = field(repr=False)
    """[inputs, *axes]. A positive one speaks for the class, or raises the number."""
    importance: np.ndarray = field(repr=False)
    """[*axes]: the mean size of each part's contribution."""
    outcome: Outcome = field(repr=False)
    explained: int
    """How many inputs the `importance` rests on, which were drawn from `count`."""
    count: int
    basis: str = "inputs"
    """What those are, in words."""
    parts: Parts = field(repr=False)
    values: Traits | None = field(repr=False)
    shown: list[np.ndarray] = field(repr=False)
    """The first inputs, as they were read."""
    sources: Sequence[Path] = field(default=(), repr=False)
    """The inputs' and the training data's files and folders, which `save_picture` spares."""

    def __len__(self) -> int:
        return len(self.paths)

    @property
    def unit(self) -> str:
        return self.outcome.explained_as

    @property
    def axes(self) -> dict[str, list[str]]:
        """The names along each axis of the parts, such as those of a table's columns."""
        return self.parts.axes

    def without_inputs(self) -> Self:
        columns = ("paths", "flags", "scores", "baseline_scores", "contributions", "shown")
        emptied: dict[str, Any] = {name: getattr(self, name)[:0] for name in columns}
        return replace(self, answers={name: [] for name in self.answers}, values=None, **emptied)

    def overall(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        flat, total = self.importance.ravel(), float(self.importance.sum()) or 1.0
        found = {"basis": self.basis, "explained": self.explained, "count": self.count}
        top = [
            {
                "part": self.parts.name(k),
                "importance": float(flat[k]),
                "share": flat[k].item() / total,
            }
            for k in _largest(flat, _TOP_OVERALL)
        ]
        return found | {"top": top, "importance": self._rounded(self.importance)} | self._by_group()

    def records(self) -> Iterator[dict[str, Any]]:
        """Plain values for each input, with the parts that add or take away the most."""
        for row, path in enumerate(self.paths):
            flat = self.contributions[row].ravel()
            top = (self._part(row, k, flat[k]) for k in _largest(flat, _TOP_OF_AN_INPUT))
            yield {
                "path": path,
                **{name: column[row] for name, column in self.answers.items()},
                "flag": self.flags[row],
                "score": float(self.scores[row]),
                "baseline_score": float(self.baseline_scores[row]),
                "top": [part for part in top if part.get("value") != ""],  # a short text has few
                "contributions": self._rounded(self.contributions[row]),
            }

    def answer_in_words(self, row: int) -> str:
        answer = [column[row] for column in self.answers.values()]
        if self.outcome.classes:
            return "{}, probability {:,.3f}".format(*answer)
        return "{:f} (90%: {:f} to {:f})".format(*map(self.amount, answer))

    def amount(self, value: float) -> float:
        """A score or a contribution, such that a table shows it with fitting digits."""
        return value if self.outcome.classes else Amount(value, self.outcome.decimals)

    def basis_in_words(self) -> str:
        drawn = f" of {self.count:,}" if self.count > self.explained else ""
        return f"{self.explained:,}{drawn} {self.basis}"

    def save_picture(self, path: str | Path) -> None:
        """A PNG file of what matters overall, and of the first inputs."""
        from pyro_dg.explaining.picture import Panel, save  # matplotlib is slow to import

        path = Path(path).expanduser()
        require_room_for_picture(path, self.sources)
        overall = Panel(("What matters overall", self.basis_in_words()), self.importance, None)
        panels = [] if len(self) == 1 else [overall]
        for row, stored in enumerate(self.shown):
            title = without_folders(self.paths[row]), self.answer_in_words(row)
            panels.append(Panel(title, self.contributions[row], stored))
        towards = "for the answer" if self.outcome.classes else "added to the value"
        save(path, self.parts, self.unit, towards, panels)

    def _rounded(self, amounts: np.ndarray) -> list[Any]:
        return (amounts.astype(float).round(self.outcome.decimals + 2) + 0.0).tolist()

    def _part(self, row: int, part: int, contribution: float) -> dict[str, Any]:
        found: dict[str, Any] = {"part": self.parts.name(part)}
        if self.values:
            found["value"] = self.values.readable(part, self.values.values[row, part])
        return found | {"contribution": float(contribution)}

    def _by_group(self) -> dict[str, Any]:
        """Such as each channel's share, over all of time."""
        if not self.parts.rows_are_groups:
            return {}
        (axis, names), sums = next(iter(self.axes.items())), self.importance.sum(1)
        shares = (sums / (sums.sum() or 1)).tolist()
        return {"shares": {axis: {names[k]: shares[k] for k in _largest(sums, len(sums))}}}


def _largest(amounts: np.ndarray, count: int) -> list[int]:
    return np.argsort(-np.abs(amounts), kind="stable")[:count].tolist()
