"""How formats 1 to 3 read data. Their runs go on reading so, through subclasses of a schema."""

from functools import cache

from pyro_dg.datasets.schema import Schema
from pyro_dg.runs.config import schema_class
from pyro_dg.runs.migrations.readers import columns, images, signals, values


@cache
def earlier_schema(kind: str, reader_version: int, labels_as_written: bool) -> type[Schema]:
    applies = {
        columns.FirstNames: reader_version == 1,
        columns.FirstRoles: labels_as_written,
        columns.EarlierColumns: True,
        values.EarlierValues: True,
        images.FirstImages: reader_version == 1,
        images.EarlierImages: True,
        signals.EarlierSignals: kind == "signal",
    }
    present = schema_class(kind)
    bases = (base for base, does in applies.items() if does)
    return type(present.__name__, (*bases, present), {"__module__": __name__})
