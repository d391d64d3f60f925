"""How a run's data is read. Sniffing settles it once, and the run saves it."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PositiveInt, field_validator

from pyro_dg.console import quietly
from pyro_dg.datasets import torch_names
from pyro_dg.datasets.examples import Examples, names_of, number_names
from pyro_dg.datasets.splitting.settings import GroupScope
from pyro_dg.datasets.tables.columns import TableSchema
from pyro_dg.datasets.tables.names import folded, one_spelling
from pyro_dg.datasets.torch_names import Origin
from pyro_dg.options import CommaSeparated, DataOptions

Level = Literal["domain", "class", "group", "split", "other"]


class SourceSettings(DataOptions):
    """For every kind of input. A `frozen` setting cannot be changed for new data."""

    kind: str | None = Field(None, frozen=True)
    """The kind of input, where the data leaves it open: signal for time steps, or text."""
    domain_by: Literal["hospital", "patient"] = Field("hospital", frozen=True)
    """With patient, each group is a domain. A hospital's name then stands for its patients."""
    group_pattern: str | None = None
    """A regular expression that finds the group (the patient) in a file's name or folders."""
    folders: Annotated[tuple[Level, ...], CommaSeparated] = ()
    """What the levels of image folders mean, such as domain,class,group. By default, inferred."""
    skip_unreadable: bool = False
    """Leave out corrupt and missing images, where the default is to stop and name them."""

    @field_validator("group_pattern")
    @classmethod
    def _check_pattern(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"not a regular expression ({error})") from None
        return pattern

    @field_validator("folders")
    @classmethod
    def _check_folders(cls, levels: tuple[Level, ...]) -> tuple[Level, ...]:
        meant = [level for level in levels if level != "other"]
        if len(set(meant)) < len(meant):
            raise ValueError("name class once, and domain, group and split at most once")
        return levels


class Schema(TableSchema, SourceSettings):
    """The settings for reading with their values resolved, and what was fitted to the sources.

    Each kind of input has a subclass. Sniffing starts from a draft, which holds the user's
    settings alone.
    """

    kind: str
    shape: tuple[PositiveInt, ...] = ()
    """Of one input."""
    named_domains: tuple[str, ...] = ()
    """A folder of one of these names is a domain, though it looks like a split or a wrapper."""
    group_scope: GroupScope = "auto"
    """As in the settings of the split. It decides what `domain_by=patient` calls its domains."""
    layout: dict[str, Any] = Field(default_factory=dict)
    """Settings that say what was found in the training files, such as their label column. New
    files may be laid out otherwise."""

    def as_settings(self) -> dict[str, Any]:
        """The resolved values, for the run's settings. The data shows its own kind."""
        return {name: value for name, value in self if name != "kind"}

    def for_own_data(self) -> Self:
        return self.updated(**self.layout)

    def for_new_data(self, **changes: Any) -> Self:
        """Other files have their own folders and sheets. `changes` are checked settings."""
        own = {"folders": (), "path_root": None, "sheet": None, "usual_sheet": self.sheet}
        if (self.header_row or 0) <= 1:  # nothing would show that a file has no rows to pass over
            own["data_row"] = None
        return self.updated(**own | changes, is_new_data=True)

    @property
    def has_label_folders(self) -> bool:
        """Whether a folder's name may be a label. Any site may be named by a number."""
        are_from_folders = "class" in (*self.folders, *self.layout.get("folders", ()))
        return self.outcome != "number" or not self.is_new_data or are_from_folders

    def folder_levels(self, depth: int) -> tuple[Level, ...]:
        """What so many levels of folders mean. Empty if their names must show it."""
        return self.folders

    def with_one_spelling(self, examples: Examples) -> Examples:
        """Merge the domains, and the groups, that differ in case or spacing, as a table's are."""
        stripped = tuple(name.strip() for name in examples.domains)
        if stripped != examples.domains or _are_spelt_twice(stripped):
            spelt = one_spelling(names_of(examples.d, stripped).tolist(), "domain", self)
            d, domains = number_names(np.array(spelt))
            examples = replace(examples, d=d, domains=domains)
        if _are_spelt_twice(set(groups := examples.groups.tolist())):
            examples = replace(examples, groups=np.array(one_spelling(groups, "group", self)))
        return examples

    def spelt_over_rows(self, names: list[str], counts: list[int], role: str) -> list[str]:
        """A recording's distinct labels, domains or groups, which have `counts` rows each."""
        with quietly():  # every file would say the same
            return one_spelling(names, "class" if role == "label" else role, self, counts)

    def torch_labels(
        self, dataset: Any, labels: list[Any], numbers: list[str], origins: list[Origin]
    ) -> tuple[list[Any], list[Origin]]:
        """Each item's class by name, and where it comes from. `numbers` are `labels` as text."""
        origins = torch_names.corrected(numbers, origins)
        return torch_names.named(numbers, origins), origins


def _are_spelt_twice(names: Collection[str]) -> bool:
    return len(set(map(folded, names))) < len(names)
