"""Reading as training and prediction do, with flat settings."""

from pyro_dg.datasets.reading import data_settings, for_new_data, read, read_inputs, sniff
from pyro_dg.kinds import KINDS
from pyro_dg.runs.migrations.readers import earlier_schema


def load(source, data_dir=None, seed=0, **settings):
    return sniff(source, data_settings(**settings), data_dir=data_dir, seed=seed)


def schema_of(kind, shape, classes=(), **settings):
    return KINDS[kind].reader.schema(kind=kind, shape=shape, classes=classes, **settings)


def as_saved(schema):
    return type(schema).model_validate_json(schema.model_dump_json())


def read_again(source, dataset, **options):
    """As `resume` does."""
    return read(source, as_saved(dataset.schema).for_own_data(), **options)


def new_inputs(source, schema, **changes):
    """The chunks that `predict` gets."""
    return list(read_inputs(source, for_new_data(as_saved(schema), changes)))


def of_the_first_reader(shape, **settings):
    """The schema of a run on images that the first release saved."""
    return earlier_schema("image", 1, False)(kind="image", shape=shape, **settings)
