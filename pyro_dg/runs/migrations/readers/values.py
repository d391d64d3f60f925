"""How earlier releases read the cells of tables."""

from collections.abc import Sequence
from typing import ClassVar

from pyro_dg.datasets.schema import Schema


class EarlierValues(Schema):
    """Formats 1 to 3."""

    fills_merged_cells: ClassVar[bool] = False
    joins_parts: ClassVar[bool] = False

    def numbered_places(self, names: Sequence[str]) -> None:
        """A run on a DataFrame's numbered columns did not keep their order."""
