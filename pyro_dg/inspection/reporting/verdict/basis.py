"""Which of a run's figures say most about a new site, and how far they go."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from pyro_dg.datasets.examples import natural_order
from pyro_dg.errors import listed
from pyro_dg.inspection.reporting.periods import has_periods, period_of
from pyro_dg.inspection.run_inspector import RunInspector
from pyro_dg.prediction.result_tables import is_of_numbers

MOST_NAMED = 4
_KINDS = {"unseen": "held-out", "test": "test", "val": "validation"}
"""The best evidence first."""


@dataclass(frozen=True)
class Basis:
    split: str
    result: dict[str, Any]
    are_new: bool
    """Whether its domains are ones that the scored networks did not train on."""
    noun: str
    """What a clinician calls a domain."""

    @classmethod
    def of(cls, run: RunInspector, split: str) -> Self:
        result = run.results[split]
        domains, trained_on = result["by_domain"], run.config.splits["train"].domains
        if split == "unseen":
            are_new = result["held_out"] in ("domains", "periods")
        else:
            are_new = bool(domains) and not domains.keys() & set(trained_on)
        return cls(split, result, are_new, noun_of(run))

    @classmethod
    def best(cls, run: RunInspector) -> Self | None:
        """New domains before familiar ones. None if no split has labels."""
        each = [cls.of(run, split) for split in _KINDS if split in run.results]
        return max(each, key=lambda basis: basis.are_new, default=None)

    @cached_property
    def sites(self) -> dict[str, tuple[float, int]]:
        """The accuracy or RMSE, and the count, of each. Nested domains of one period are pooled."""
        metric, power = ("rmse", 2) if is_of_numbers(self.result) else ("accuracy", 1)
        sums, counts = defaultdict[str, float](float), Counter[str]()
        for domain, own in self.result["by_domain"].items():
            name = period_of(domain) if self.noun == "period" else domain
            sums[name] += own[metric] ** power * own["n"]
            counts[name] += own["n"]
        names = sorted(counts, key=natural_order)
        return {n: ((sums[n] / counts[n]) ** (1 / power), counts[n]) for n in names}

    @property
    def scores(self) -> dict[str, float]:
        return {name: score for name, (score, _) in self.sites.items()}

    @property
    def place(self) -> str:
        """As in "It was right 80% of the time ..."."""
        if not self.are_new:
            return f"on its {_KINDS[self.split]} data"
        nouns = self.noun + "s" * (len(self.scores) > 1)
        preposition = "in" if self.noun == "period" else "at"
        return f"{preposition} the {_KINDS[self.split]} {nouns} {listed(self.scores, MOST_NAMED)}"

    def __str__(self) -> str:
        count, groups = self.result["n"], self.result.get("groups", self.result["n"])
        cases = f"{count:,} cases" + f" in {groups:,} groups" * (groups < count)
        noun, sites = self.noun, len(self.scores)
        if not self.are_new:
            worse = (
                "errors are usually larger"
                if is_of_numbers(self.result)
                else "accuracy is usually lower"
            )
            return (
                f"Only familiar data: {cases} that were kept out of training, but are not known "
                f"to come from other {noun}s. That is no promise for a new {noun}, where {worse}."
            )
        if self.split == "unseen":
            is_ordered = self.result["held_out"] == "periods"
            trained = "trained only on earlier ones" if is_ordered else "not trained on it"
            how = f"{cases} from {sites} source {noun}{'s' * (sites > 1)}, each scored by a model"
            how += f" that had {trained}. The final model has trained on them all."
        else:
            how = f"{cases} {self.place}, which the model did not train on."
            how += " They chose its epoch, which flatters it a little." * (self.split == "val")
        if noun == "period":
            return f"{how} A later period may have drifted further."
        if sites == 1:
            return f"{how} One site says little about the next."
        return f"{how} Expect 1 new site in {sites + 1} to do worse than the worst of these."


def noun_of(run: RunInspector) -> str:
    return "period" if has_periods(run) else "site"
