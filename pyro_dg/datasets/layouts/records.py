"""Files with their labels, and what is said of those that cannot be read."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pyro_dg.console import log
from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.labels.numbers import with_numbers
from pyro_dg.datasets.splitting.settings import SplitSettings
from pyro_dg.datasets.storage.listing import File, Skipped
from pyro_dg.datasets.tables.columns import TableSchema
from pyro_dg.datasets.tables.names import folded
from pyro_dg.errors import InputError

_MOST_FILES_NAMED = 5


class Unreadable(Exception):
    """Why a file cannot be used, in words that can follow "The file is"."""


class Record(NamedTuple):
    """A file and what is known of it, with "" for the rest."""

    file: File
    label: str = ""
    domain: str = ""
    group: str = ""
    split: str = ""

    @property
    def path(self) -> str:
        return self.file.path


def source_rows(records: Sequence[Record], split: SplitSettings) -> list[int]:
    """The places of those that are not for the test, or else of all."""
    tested = set(map(folded, split.test_domains))
    is_test = (r.split == "test" or folded(r.domain) in tested for r in records)
    return [row for row, is_so in enumerate(is_test) if not is_so] or list(range(len(records)))


def with_strata(records: list[Record], schema: TableSchema) -> list[Record]:
    """For what compares classes. A numeric label gives way to its range."""
    if schema.outcome != "number":
        return records
    named = as_examples(np.empty(len(records)), records, "")
    strata = with_numbers(named, schema.for_inputs()).strata.tolist()
    return [r._replace(label=str(stratum)) for r, stratum in zip(records, strata, strict=True)]


def as_examples(store: np.ndarray, records: Sequence[Record], kind: str) -> Examples:
    return Examples.from_names(
        store,
        kind,
        labels=[record.label for record in records],
        domains=[record.domain for record in records],
        paths=[record.file.path for record in records],
        groups=[record.group for record in records],
        splits=[record.split for record in records],
    )


def unreadable_error(broken: list[Skipped], what: str) -> InputError:
    return InputError(
        f"Cannot read {_named(broken, what)}\n"
        "Repair or remove such files, or leave them out with --set skip_unreadable=true."
    )


def warn_of_skipped(broken: list[Skipped], what: str) -> None:
    log.warning("Left out %s", _named(broken, what))


def _named(broken: list[Skipped], what: str) -> str:
    lines = [f"  {path} is {reason}." for path, reason in broken[:_MOST_FILES_NAMED]]
    if len(broken) > len(lines):
        lines.append(f"  and {len(broken) - len(lines):,} more.")
    return f"{len(broken):,} {what}{'s' * (len(broken) > 1)}:\n" + "\n".join(lines)
