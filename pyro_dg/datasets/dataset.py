"""A data set as sniffing leaves it."""

from dataclasses import dataclass, field

from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.schema import Schema
from pyro_dg.datasets.settings import DataSettings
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
