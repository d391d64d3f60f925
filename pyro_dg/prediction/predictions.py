"""Predictions, and their form as a table."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path, PurePath
from typing import Any, Self

import numpy as np
import torch

from pyro_dg.errors import InputError
from pyro_dg.files import is_stream, replacing
from pyro_dg.host import with_isolated_methods
from pyro_dg.outcomes.base import Outcome
from pyro_dg.outcomes.numbers.amounts import as_cells
from pyro_dg.outcomes.numbers.metrics import COVERAGE
from pyro_dg.outcomes.pooling import Pool
from pyro_dg.prediction.decisions.rules import SET_SEPARATOR, Rules
from pyro_dg.prediction.heads import AdaptedHead
from pyro_dg.prediction.predictor import Outputs, Predictor
from pyro_dg.runs.outputs import require_room_for_table
from pyro_dg.safe_csv import write_rows


@dataclass(frozen=True)
class Shift:
    """How far a domain's inputs have moved."""

    distance: float
    """1 is as far as the sources lie from each other."""
    moved: list[dict[str, str]]
    """Each `trait` that has clearly moved and its `way`, the furthest first."""


@with_isolated_methods
@dataclass(frozen=True, eq=False)
class Predictions:
    """One row for each input, or for each group of them."""

    paths: list[str]
    outcome: Outcome = field(repr=False)
    p: np.ndarray
    """The parameters of each row's predictive distribution."""
    class_prior: dict[str, float]
    """The prevalence that the probabilities assume."""
    topics: np.ndarray | None = None
    """[inputs, topics], if the method has topics."""
    novelty: np.ndarray | None = None
    """How far each input's z_d lies from those of the training data, if the method has one."""
    uncertainty: np.ndarray | None = field(default=None, kw_only=True)
    """With `samples`: the mutual information of each input's outcome and the latents, in nats."""
    domains: np.ndarray | None = field(default=None, kw_only=True)
    """The names that the inputs give, "" where they give none. So are the groups."""
    groups: np.ndarray | None = field(default=None, kw_only=True)
    p_for_decisions: np.ndarray | None = field(default=None, kw_only=True, repr=False)
    """`p` at the prevalence of training, on which cutoffs were fitted, where it has another."""
    flags: np.ndarray | None = field(default=None, kw_only=True)
    """Why the model cannot judge each row, such as "empty". It is "" for the others."""
    sizes: np.ndarray | None = field(default=None, kw_only=True)
    """Where the rows are groups, how many inputs each has."""
    decisions: np.ndarray | None = field(default=None, kw_only=True)
    """The name of the class that the run's threshold calls, if it has one."""
    sets: np.ndarray | None = field(default=None, kw_only=True)
    """[inputs, classes], whether each class is in the prediction set, if the run has sets."""
    conformal_intervals: np.ndarray | None = field(default=None, kw_only=True)
    """[inputs, 2], at the coverage that `decide` was given for a run of numbers, if any."""
    refer: np.ndarray | None = field(default=None, kw_only=True)
    """Whether a person should look at each input, if the run has a rule for that."""
    shifts: dict[str, Shift] = field(default_factory=dict, kw_only=True)
    """How far each domain with enough inputs has moved, if the run can tell."""
    sources: Sequence[Path] = field(default=(), kw_only=True, repr=False)
    """The inputs' and the training data's files and folders, which `to_csv` spares."""

    @classmethod
    def of(cls, predictor: Predictor, outputs: Outputs, paths: list[str]) -> Self:
        outcome, classes = predictor.outcome, predictor.model.problem.classes
        p = outcome.predictive(torch.from_numpy(outputs.logits))
        if not classes:
            return cls(paths, outcome, p.numpy(), {}, outputs.topics, outputs.novelty)
        head = predictor.adapted if isinstance(predictor.adapted, AdaptedHead) else None
        shares = head.shares if head else predictor.class_prior
        prior = dict(zip(classes, shares.tolist(), strict=True))
        found = cls(paths, outcome, p.numpy(), prior, outputs.topics, outputs.novelty)
        if head is None:
            return found
        return replace(found, p_for_decisions=head.at_trained_shares(p).numpy())

    def __len__(self) -> int:
        return len(self.paths)

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.class_prior)

    @property
    def probabilities(self) -> np.ndarray:
        """[inputs, classes], calibrated if the run had validation data."""
        return self._p_of("class", "probabilities", "values and intervals")

    @property
    def labels(self) -> np.ndarray:
        """The name of each input's most probable class."""
        return np.array(self.classes)[self.probabilities.argmax(1)]

    @property
    def values(self) -> np.ndarray:
        """The predicted numbers."""
        return self._p_of("number", "values", "labels and probabilities")[:, 0]

    @property
    def intervals(self) -> np.ndarray:
        """[inputs, 2]: each is meant to hold the true number with a probability of 90%."""
        return self._p_of("number", "intervals", "labels and probabilities")[:, 1:3]

    @property
    def distribution(self) -> Any:
        """The numbers' Student's t from SciPy, with `cdf`, `ppf`, `interval` and `rvs`."""
        from scipy.stats import t  # slow to import

        value, _, upper, df = self._p_of("number", "distribution", "probabilities").T
        return t(df, value, (upper - value) / t.ppf((1 + COVERAGE) / 2, df))

    def _p_of(self, outcome: str, asked: str, instead: str) -> np.ndarray:
        if self.outcome.name != outcome:
            raise AttributeError(f"Predicted {self.outcome.plural} have no {asked}. Use {instead}.")
        return self.p

    @property
    def is_flagged(self) -> np.ndarray:
        return np.zeros(len(self), bool) if self.flags is None else self.flags != ""

    def pooled(self, per: str) -> Self:
        """A row for each "group" or "folder" of a domain, with the means over its inputs."""
        if per == "input":
            return self
        unnamed = np.full(len(self), "")
        domains, groups = (unnamed if n is None else n for n in (self.domains, self.groups))
        if per == "folder":
            groups = np.array([str(PurePath(path).parent) for path in self.paths])
        elif (groups == "").any():
            raise InputError(
                f"Input {self.paths[np.argmax(groups == '')]} names no group. Give a table with a "
                "group column, or put each group's files into a folder and use --per folder."
            )
        pool = Pool(domains, groups)
        means = (v if v is None else pool.mean(v) for v in (self.topics, self.novelty))
        deciding = self.p_for_decisions
        return type(self)(
            groups[pool.firsts].tolist(),
            self.outcome,
            self.outcome.pooled(self.p, pool),
            self.class_prior,
            *means,
            uncertainty=None if self.uncertainty is None else pool.mean(self.uncertainty),
            domains=domains[pool.firsts],
            flags=None if self.flags is None else _pooled_flags(self.flags, pool),
            p_for_decisions=None if deciding is None else self.outcome.pooled(deciding, pool),
            sizes=pool.sizes,
            shifts=self.shifts,
            sources=self.sources,
        )

    def decided(self, rules: Rules) -> Self:
        p, classes = self.p if self.p_for_decisions is None else self.p_for_decisions, self.classes
        refer = rules.refers(p, classes)
        return replace(
            self,
            decisions=np.array(classes)[rules.calls(p, classes)] if rules.threshold else None,
            sets=rules.sets.members(p, classes) if rules.sets else None,
            conformal_intervals=rules.intervals.ends(p) if rules.intervals else None,
            refer=None if refer is None else refer | self.is_flagged,
        )

    def rows(self) -> Iterator[list[Any]]:
        """A header, and then the values."""
        columns: dict[str, Any] = {"path": self.paths}
        if self.sizes is not None:
            columns = {"group": self.paths, "inputs": self.sizes}
            if self.domains is not None and (self.domains != "").any():
                columns = {"domain": self.domains.tolist()} | columns
        columns |= self.outcome.columns(self.p)
        if self.topics is not None:
            columns |= {f"topic_{k}": share for k, share in enumerate(self.topics.T)}
        if self.novelty is not None:
            columns["novelty"] = self.novelty
        if self.uncertainty is not None:
            columns["uncertainty"] = self.uncertainty
        if self.decisions is not None:
            columns["decision"] = self.decisions.tolist()
        if self.sets is not None:
            columns["set"] = (SET_SEPARATOR.join(compress(self.classes, row)) for row in self.sets)
        if self.conformal_intervals is not None:
            ends = (as_cells(end, self.outcome.decimals) for end in self.conformal_intervals.T)
            columns["conformal_lower"], columns["conformal_upper"] = ends
        if self.refer is not None:
            columns["refer"] = self.refer.astype(int)
        if self.is_flagged.any():
            columns["flag"] = self.flags
        yield list(columns)
        yield from map(list, zip(*columns.values(), strict=True))

    def to_csv(self, path: str | Path) -> None:
        path = Path(path).expanduser()
        require_room_for_table(path, self.sources)
        path.parent.mkdir(parents=True, exist_ok=True)
        with (
            nullcontext(path) if is_stream(path) else replacing(path) as scratch,
            scratch.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
        ):
            write_rows(file, self.rows())


def _pooled_flags(flags: np.ndarray, pool: Pool) -> np.ndarray:
    """A group has a flag of its inputs if half of them have one."""
    is_flagged = flags != ""
    pooled = np.full(len(pool.sizes), "", object)
    pooled[pool.group_of[is_flagged]] = flags[is_flagged]
    return np.where(pool.half_or_more(is_flagged), pooled, "")
