"""A data set as sniffing leaves it."""

from dataclasses import dataclass, field, replace

import numpy as np

from pyro_dg.datasets.examples import Examples, Splits
from pyro_dg.datasets.schema import Schema
from pyro_dg.datasets.settings import DataSettings
from pyro_dg.datasets.splitting.splits import (
    LeftOut,
    split_as_published,
    split_without_leaks,
)
from pyro_dg.datasets.storage.listing import Skipped


@dataclass(frozen=True)
class Dataset:
    examples: Examples
    schema: Schema
    settings: DataSettings
    """Resolved, and with a named set's protocol filled in."""
    skipped: tuple[Skipped, ...] = ()
    """The files that were left out, each with its reason."""
    label_column: str | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    """A table's columns that are not used, each with its reason."""
    has_protocol: bool = False
    """Whether it is a named set, which is split as its published figures were."""

    @property
    def is_as_published(self) -> bool:
        """Then held-out domains stay whole, whatever they share with the others."""
        settings = self.settings.split
        return self.has_protocol and settings.group_scope == settings.equal_inputs == "auto"

    def without_validation(self) -> "Dataset":
        """Its split trains on all the sources."""
        assigned = np.where(self.examples.splits == "val", "train", self.examples.splits)
        split = self.settings.split
        sources = split.source_domains and split.source_domains + split.val_domains
        changes = {"val_fraction": 0, "val_domains": (), "source_domains": sources}
        examples = replace(self.examples, splits=assigned)
        return replace(self, examples=examples, settings=self.settings.updated(changes))

    def split(self, seed: int, earlier: np.ndarray | None = None) -> tuple[Splits, LeftOut]:
        """`earlier` is "train" or "val" for each example that the run's `init_from` used so."""
        settings = self.settings.split
        if self.is_as_published:
            return split_as_published(self.examples, settings, seed, earlier), LeftOut()
        return split_without_leaks(self.examples, settings, seed, earlier)
