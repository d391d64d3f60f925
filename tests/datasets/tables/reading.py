from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.layouts.manifest import read_manifest
from pyro_dg.datasets.overview import note_columns, overview
from pyro_dg.datasets.tables.columns import TableSchema
from tests.datasets import reading


def load(source, **settings):
    """As `train` reads its data."""
    dataset = reading.load(source, **settings)
    note_columns(overview(dataset))
    return dataset


def read_new(source, schema):
    """As `predict` reads for a run with this schema."""
    return Examples.joined(reading.new_inputs(source, schema))


def read_features(source, labelled=True, **settings):
    if labelled:
        return load(source, **settings).examples
    schema = reading.schema_of("vector", (), **settings)
    return read_new(source, schema.updated(shape=(len(schema.feature_columns),)))


def manifest_rows(source, labelled=True, **settings):
    return read_manifest(source, TableSchema(has_optional_roles=not labelled, **settings)).items
