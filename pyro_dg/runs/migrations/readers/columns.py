"""What earlier releases took columns and names to mean."""

from collections.abc import Mapping
from typing import Any

from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.schema import Schema
from pyro_dg.datasets.tables.columns import Columns, Content
from pyro_dg.datasets.tables.names import Spelling
from pyro_dg.datasets.torch_names import Origin


class EarlierColumns(Schema):
    """Formats 1 to 3: fewer names of groups, one order of numbered splits, the first spelling."""

    def other_group_columns(self, columns: Columns, holds: Content) -> list[int]:
        return []

    def split_codes(self) -> Mapping[str, str]:
        return self.split_names or {"0": "train", "1": "val", "2": "test"}

    def spelt_over_rows(self, names: list[str], counts: list[int], role: str) -> list[str]:
        return Spelling()(names)


class FirstNames(Schema):
    """The first reader merged no spellings, and looked into no Dataset's wrappers."""

    def with_one_spelling(self, examples: Examples) -> Examples:
        return examples

    def torch_labels(
        self, dataset: Any, labels: list[Any], numbers: list[str], origins: list[Origin]
    ) -> tuple[list[Any], list[Origin]]:
        names = getattr(dataset, "classes", ())
        if all(isinstance(label, int) and 0 <= label < len(names) for label in labels):
            labels = [names[label] for label in labels]
        return labels, [Origin()] * len(labels)


class FirstRoles(Schema):
    """A column y was never a coordinate, and a name such as "activity" marked no header."""

    def outcome_names(self) -> list[str]:
        return []

    def coordinates(self, columns: Columns, taken: set[int], is_recording: bool) -> list[int]:
        return []
