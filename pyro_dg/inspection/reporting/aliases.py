"""Numbers in place of the names of domains that are people, for a report that names no one."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np

from pyro_dg.datasets.examples import Examples, Splits, names_of, number_names
from pyro_dg.datasets.tables.identifiers import is_named_for_people
from pyro_dg.inspection.run_inspector import RunInspector


class Aliases:
    """Shared by the runs of one report. It changes no name unless their domains are people."""

    def __init__(self, runs: Sequence[RunInspector], new_domains: Sequence[str], with_names: bool):
        are_people = any(map(_are_people, runs)) or _are_named_for_people(new_domains)
        self._hides = are_people and not with_names
        self._keeps_periods = all(getattr(r.config.data_schema, "period", None) for r in runs)
        self._numbers: dict[str, int] = {}
        for run in runs:
            self.of_all(run.config.domains)

    def __call__(self, domain: str) -> str:
        if not (self._hides and domain):
            return domain
        if self._keeps_periods and "/" in domain:
            person, _, period = domain.rpartition("/")
            return f"{self._number(person)}/{period}"
        return self._number(domain)

    def _number(self, domain: str) -> str:
        return f"domain {self._numbers.setdefault(domain, len(self._numbers) + 1)}"

    def of_all(self, domains: Sequence[str]) -> tuple[str, ...]:
        return tuple(map(self, domains))

    def of_rows(self, domains: np.ndarray) -> np.ndarray:
        codes, names = number_names(domains)
        return names_of(codes, self.of_all(names))

    def within(self, content: Any, key: str = "") -> Any:
        """JSON, in which a key says that its value is a domain, a list of them, or by domain."""
        if isinstance(content, dict):
            rename = self if key in ("by_domain", "domain_alpha") else str
            return {rename(name): self.within(value, name) for name, value in content.items()}
        if isinstance(content, list | tuple):
            return [self.within(item, key if isinstance(item, str) else "") for item in content]
        is_domain = isinstance(content, str) and key.endswith(("domain", "domains"))
        return self(content) if is_domain else content

    def shown(self, run: RunInspector) -> RunInspector:
        """With the aliases in its config, its splits, saved predictions and results."""
        if not self._hides:
            return run

        def renamed(examples: Examples) -> Examples:
            return replace(examples, domains=self.of_all(examples.domains))

        summaries = {
            name: split.model_copy(update={"domains": self.of_all(split.domains)})
            for name, split in run.config.splits.items()
        }
        changes = {"splits": summaries, "settings": self.within(run.config.settings)}
        splits = run.splits and Splits(*map(renamed, vars(run.splits).values()))
        shown = replace(run, config=run.config.model_copy(update=changes), splits=splits)
        shown.labelled = {
            name: replace(rows, domains=self.of_rows(rows.domains))
            for name, rows in run.labelled.items()
        }
        shown.results = self.within(run.results)
        return shown


def are_full_names(domains: Sequence[str]) -> bool:
    """Whether most are capitalized words such as Anna_Quixote, and no word is in all of those.

    That spares Oslo, St Mary, art_painting, and Site North beside Site South.
    """
    names = [
        set(words)
        for words in (re.split(r"[\s_.,-]+", domain) for domain in domains)
        if len(words) > 1 and len(words[0]) > 2 and all(w.isalpha() and w.istitle() for w in words)
    ]
    share_a_word = len(names) > 1 and bool(set.intersection(*names))
    return 2 * len(names) > len(domains) and not share_a_word


def _are_named_for_people(domains: Sequence[str]) -> bool:
    """At any level of nested domains."""
    parts = zip_longest(*(name.split("/") for name in domains))
    levels = [list(set(filter(None, level))) for level in parts]
    return any(
        are_full_names(names) or any(_is_a_person(name.rstrip("0123456789")) for name in names)
        for names in levels
    )


def _is_a_person(name: str) -> bool:
    return is_named_for_people(name) or is_named_for_people(f"{name} id")


def _are_people(run: RunInspector) -> bool:
    """By the settings, by their or their column's name, or since each is a group too."""
    schema = run.config.data_schema
    return (
        schema.domain_by == "patient"
        or any(map(_is_a_person, (schema.domain_column or "").split(",")))
        or _are_named_for_people(run.config.domains)
        or any(r.domains[0] and np.array_equal(r.domains, r.groups) for r in run.labelled.values())
    )
