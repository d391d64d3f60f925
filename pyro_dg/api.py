"""The public API, which `pyro_dg` exports."""

from pyro_dg.datasets.arrays import from_arrays
from pyro_dg.datasets.batches import Batch
from pyro_dg.errors import InputError, RunError
from pyro_dg.training.api import resume, train
from pyro_dg.training.experiment import Experiment, prepare
from pyro_dg.training.predictions import Predictions
from pyro_dg.training.run import Run, load

__all__ = [
    "Batch",
    "Experiment",
    "InputError",
    "Predictions",
    "Run",
    "RunError",
    "from_arrays",
    "load",
    "prepare",
    "resume",
    "train",
]
