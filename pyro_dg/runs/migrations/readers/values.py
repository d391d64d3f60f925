"""How earlier releases read the cells of tables."""

from pyro_dg.datasets.schema import Schema


class EarlierValues(Schema):
    """Formats 1 to 3."""
