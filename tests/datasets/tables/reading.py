from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.overview import overview
from pyro_dg.datasets.settings import DataSettings
from pyro_dg.datasets.sources import load_data
from pyro_dg.datasets.tables.features.dataset import note_columns
from pyro_dg.datasets.tables.features.encoding import input_names
from pyro_dg.datasets.tables.inputs import read_vector_inputs


def load(source, **settings):
    """As `train` reads its data."""
    dataset = load_data(source, DataSettings(**settings))
    note_columns(overview(dataset))
    return dataset


def read_new(source, settings, classes=()):
    """As `predict` reads for a run with these settings."""
    shape = (len(input_names(settings)),)
    return Examples.joined(list(read_vector_inputs(source, settings, shape, classes)))


def read_features(source, labelled=True, **settings):
    if labelled:
        return load(source, **settings).examples
    return read_new(source, DataSettings(categories={}, **settings))
