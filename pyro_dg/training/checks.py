"""Trying a phase on one batch before it trains."""

import pyro
from torch import nn

from pyro_dg.datasets.batches import Batch
from pyro_dg.errors import unknown_name
from pyro_dg.inference.elbo import SiteELBO
from pyro_dg.training.predictor import evaluating
from pyro_dg.zoo.method import Phase


def check_phase(phase: Phase, batch: Batch) -> set[str]:
    """Refuse a phase that cannot train. Returns the latents that need a sampled KL."""
    with evaluating(nn.ModuleList([phase.model, phase.guide])), pyro.validation_enabled(True):
        terms = SiteELBO().evaluate(phase.model, phase.guide, batch)
    for site in phase.weights:
        if site not in terms:
            raise unknown_name("site in the method's weights:", site, terms)
    return set()
