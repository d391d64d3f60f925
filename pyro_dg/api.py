"""The public API, which `pyro_dg` exports."""

from typing import TYPE_CHECKING, Any

from pyro_dg.comparing.comparison import compare
from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.datasets.feeding.sampling import DomainSampler, Sampler
from pyro_dg.datasets.from_arrays import from_arrays
from pyro_dg.errors import InputError, RunError
from pyro_dg.explaining.explanation import Explanation
from pyro_dg.guides.amortized import AmortizedGuide
from pyro_dg.guides.base import Guide
from pyro_dg.guides.diva import DIVAGuide
from pyro_dg.guides.effects import EffectsGuide
from pyro_dg.guides.hierarchical import HierarchicalGuide
from pyro_dg.guides.ladder import LadderGuide
from pyro_dg.guides.metavib import MetaVIBGuide
from pyro_dg.guides.mixed import MixedGuide
from pyro_dg.guides.new_domain import NewDomainGuide
from pyro_dg.guides.vbcls import LabelPriorGuide
from pyro_dg.inference.autoguides import AutoPosterior
from pyro_dg.inference.given import given, predict_given
from pyro_dg.inference.missing import observe_known
from pyro_dg.inference.relocation import location_and_scale, relocated
from pyro_dg.inspection.opening import inspect
from pyro_dg.inspection.reporting.report import report
from pyro_dg.kinds.networks import Likelihood, StyleEncoder
from pyro_dg.kinds.recipe import Inputs
from pyro_dg.models.aligning.ccsa import CCSAModel
from pyro_dg.models.aligning.ciddg import CIDDGModel
from pyro_dg.models.aligning.coral import CORALModel
from pyro_dg.models.aligning.dann import DANNModel
from pyro_dg.models.aligning.mmd_aae import MMDAAEModel
from pyro_dg.models.aligning.mmld import MMLDModel
from pyro_dg.models.base import Model, Problem
from pyro_dg.models.diva import DIVAModel
from pyro_dg.models.effects import EffectsModel
from pyro_dg.models.erm import ERMModel
from pyro_dg.models.hduva import HDUVAModel
from pyro_dg.models.jigen import JiGenModel
from pyro_dg.models.linear import LinearModel
from pyro_dg.models.matchdg import MatchDGModel
from pyro_dg.models.mixed import MixedModel
from pyro_dg.models.new_domain import NewDomainModel
from pyro_dg.models.robust.crossgrad import CrossGradModel
from pyro_dg.models.robust.eisnet import EISNetModel
from pyro_dg.models.robust.epi_fcr import EpiFCRModel
from pyro_dg.models.robust.groupdro import GroupDROModel
from pyro_dg.models.robust.irm import IRMModel
from pyro_dg.models.robust.metavib import MetaVIBModel
from pyro_dg.models.robust.rsc import RSCModel
from pyro_dg.models.vbcls import VBCLSModel
from pyro_dg.nets.heads import Classifier, DirichletHead, NormalHead, joined
from pyro_dg.prediction.predictions import Predictions
from pyro_dg.run import Run, load
from pyro_dg.training.api import finish, resume, train
from pyro_dg.training.setup.experiment import Experiment, prepare
from pyro_dg.zoo import register
from pyro_dg.zoo.aligning import CCSA, CIDDG, CORAL, DANN, MMDAAE, MMLD
from pyro_dg.zoo.baselines import ERM, JiGen, Linear, MatchDG
from pyro_dg.zoo.diva import DIVA
from pyro_dg.zoo.hduva import HDUVA, HDUVACTR, LHDUVA, WHDUVA, HDUVANoZx
from pyro_dg.zoo.method import AutoencoderMethod, Method, Needs, Phase, Step
from pyro_dg.zoo.mixed import Mixed
from pyro_dg.zoo.robust import IRM, RSC, CrossGrad, EISNet, EpiFCR, GroupDRO, MetaVIB
from pyro_dg.zoo.vbcls import VBCLS

if TYPE_CHECKING:
    from pyro_dg.estimator import ZooClassifier, ZooRegressor

__all__ = [
    "CCSA",
    "CIDDG",
    "CORAL",
    "DANN",
    "DIVA",
    "ERM",
    "HDUVA",
    "HDUVACTR",
    "IRM",
    "LHDUVA",
    "MMDAAE",
    "MMLD",
    "RSC",
    "VBCLS",
    "WHDUVA",
    "AmortizedGuide",
    "AutoPosterior",
    "AutoencoderMethod",
    "Batch",
    "CCSAModel",
    "CIDDGModel",
    "CORALModel",
    "Classifier",
    "CrossGrad",
    "CrossGradModel",
    "DANNModel",
    "DIVAGuide",
    "DIVAModel",
    "DirichletHead",
    "DomainSampler",
    "EISNet",
    "EISNetModel",
    "ERMModel",
    "EffectsGuide",
    "EffectsModel",
    "EpiFCR",
    "EpiFCRModel",
    "Experiment",
    "Explanation",
    "GroupDRO",
    "GroupDROModel",
    "Guide",
    "HDUVAModel",
    "HDUVANoZx",
    "HierarchicalGuide",
    "IRMModel",
    "InputError",
    "Inputs",
    "JiGen",
    "JiGenModel",
    "LabelPriorGuide",
    "LadderGuide",
    "Likelihood",
    "Linear",
    "LinearModel",
    "MMDAAEModel",
    "MMLDModel",
    "MatchDG",
    "MatchDGModel",
    "MetaVIB",
    "MetaVIBGuide",
    "MetaVIBModel",
    "Method",
    "Mixed",
    "MixedGuide",
    "MixedModel",
    "Model",
    "Needs",
    "NewDomainGuide",
    "NewDomainModel",
    "NormalHead",
    "Phase",
    "Predictions",
    "Problem",
    "RSCModel",
    "Run",
    "RunError",
    "Sampler",
    "Step",
    "StyleEncoder",
    "VBCLSModel",
    "ZooClassifier",
    "ZooRegressor",
    "compare",
    "finish",
    "from_arrays",
    "given",
    "inspect",
    "joined",
    "load",
    "location_and_scale",
    "observe_known",
    "predict_given",
    "prepare",
    "register",
    "relocated",
    "report",
    "resume",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in ("ZooClassifier", "ZooRegressor"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from pyro_dg import estimator  # scikit-learn takes a second to import

    return getattr(estimator, name)
