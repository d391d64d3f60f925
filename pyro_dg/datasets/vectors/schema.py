"""How feature vectors are read."""

from pydantic import Field

from pyro_dg.datasets.schema import Schema


class VectorSchema(Schema):
    categories: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """The values that each column of categories has in the sources."""
