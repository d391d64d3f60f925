"""The public API, which `pyro_dg` exports."""

from pyro_dg.datasets.arrays import from_arrays
from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.errors import InputError, RunError
from pyro_dg.guides.base import Guide
from pyro_dg.guides.hierarchical import HierarchicalGuide
from pyro_dg.inference.missing import observe_known
from pyro_dg.inspection.opening import inspect
from pyro_dg.inspection.reporting.report import report
from pyro_dg.models.base import Model
from pyro_dg.nets.decoders import Likelihood
from pyro_dg.nets.encoders import StyleEncoder
from pyro_dg.nets.heads import Classifier, DirichletHead, NormalHead
from pyro_dg.prediction.predictions import Predictions
from pyro_dg.prediction.run import Run, load
from pyro_dg.training.api import resume, train
from pyro_dg.training.setup.experiment import Experiment, prepare
from pyro_dg.zoo import register
from pyro_dg.zoo.method import AutoencoderMethod, Method

__all__ = [
    "AutoencoderMethod",
    "Batch",
    "Classifier",
    "DirichletHead",
    "Experiment",
    "Guide",
    "HierarchicalGuide",
    "InputError",
    "Likelihood",
    "Method",
    "Model",
    "NormalHead",
    "Predictions",
    "Run",
    "RunError",
    "StyleEncoder",
    "from_arrays",
    "inspect",
    "load",
    "observe_known",
    "prepare",
    "register",
    "report",
    "resume",
    "train",
]
