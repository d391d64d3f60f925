"""How feature vectors are read."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from pydantic import Field

from pyro_dg.datasets.schema import Schema


class VectorSchema(Schema):
    categories: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """The values that each column of categories has in the sources."""
    dtype: Literal["float32", "float64"] = "float32"
    """Of the inputs. A feature with a large offset needs float64."""

    list_lengths: dict[str, int] = Field(default_factory=dict)
    """For each column of lists, how many numbers a cell holds."""

    joins_parts: ClassVar[bool] = True
    """Whether files such as part-0.parquet and part-1.parquet are one table, and no domains."""

    def numbered_places(self, names: Sequence[str]) -> list[int] | None:
        """For a run on unnamed columns: where those called 0, 1, 2... or 1, 2, 3... lie."""
        numbered = sorted((int(n), place) for place, n in enumerate(names) if n.isdecimal())
        numbers = [number for number, _ in numbered]
        if self.feature_columns or (len(numbers),) != self.shape:
            return None
        are_consecutive = numbers == list(range(numbers[0], numbers[0] + len(numbers)))
        return [place for _, place in numbered] if are_consecutive else None
