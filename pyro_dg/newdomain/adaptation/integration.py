"""Predicting in a domain of which nothing has been seen, by integrating its effects out."""

import numpy as np
import torch

from pyro_dg.datasets.examples import Examples
from pyro_dg.models.new_domain import DomainPrior
from pyro_dg.newdomain.adaptation.prior import fit_prior
from pyro_dg.newdomain.adaptation.sources import EmbeddedSources
from pyro_dg.prediction.heads import LEAST_PROBABILITY, IntegratedHead
from pyro_dg.prediction.predictor import Predictor


def integrated_head(predictor: Predictor, train: Examples, mixing_weight: float) -> IntegratedHead:
    """From the training examples alone, so that validation can still calibrate and judge it."""
    sources = EmbeddedSources.of(predictor, train.labelled())
    shares = predictor.class_prior.double().cpu().numpy()
    prior = fit_prior(sources.e, sources.y, sources.d, shares)
    weight, bias = marginal_classifier(prior)
    arrays = {"weight": weight, "bias": bias, "mixing_weight": mixing_weight}
    tensors = {name: torch.tensor(values, dtype=torch.float32) for name, values in arrays.items()}
    head = IntegratedHead(tensors | sources.embedder.state_dict(prefix="embedder."))
    return head.to(predictor.device)


def marginal_classifier(prior: DomainPrior) -> tuple[np.ndarray, np.ndarray]:
    """Without b and c, e ~ N(mu_y, I + B + C). Its log-weights are linear in the embedding.

    A direction along which domains differ thus counts for less.
    """
    slopes = prior.mu / (1 + prior.B + prior.C) / prior.settings.temperature
    log_shares = np.log(np.maximum(prior.shares, LEAST_PROBABILITY))
    return slopes @ prior.basis.T, log_shares - (slopes * prior.mu).sum(1) / 2
