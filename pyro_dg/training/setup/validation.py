"""Whether a run holds its source domains out in turn, where the user has not said."""

from pyro_dg.console import quietly
from pyro_dg.datasets.dataset import Dataset
from pyro_dg.devices import process_count
from pyro_dg.options import given_values
from pyro_dg.runs.settings import Settings
from pyro_dg.training.setup.plan import with_values

_OF_VALIDATION = {"cross_validate", "val_domains", "val_fraction", "init_from"}


def with_default_validation(given: Settings, dataset: Dataset) -> Settings:
    """Numbers do. Errors at familiar domains would make every interval too narrow."""
    has_own_way = (
        dataset.settings.split.val_domains
        or given.training.preset == "paper"
        or _OF_VALIDATION & given_values(*given.groups).keys()
        or (dataset.examples.splits == "val").any()
    )
    if dataset.examples.outcome != "number" or has_own_way or process_count() > 1:
        return given
    with quietly():
        sources = dataset.without_validation().split(given.training.seed)[0].train.labelled()
    return (
        with_values(given, {"cross_validate": True}) if len(sources.present_domains) > 1 else given
    )
