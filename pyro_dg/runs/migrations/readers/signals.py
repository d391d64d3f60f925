"""How earlier releases read recordings and sounds."""

from pyro_dg.datasets.schema import Schema


class EarlierSignals(Schema):
    """Formats 1 to 3."""
