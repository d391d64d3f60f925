"""How much of the ELBO's gradient is signal (Rainforth et al., 2018)."""

import math

import torch
from torch.nn.utils import parameters_to_vector

from pyro_dg.datasets.examples import Examples
from pyro_dg.inspection.probe import Probe

DRAWS = 16


def gradient_snr(probe: Probe, examples: Examples, seed: int = 0) -> float:
    """On one batch, for the guide's weights: the norm of the mean over that of the draws' noise."""
    if not (weights := [p for p in probe.guide.parameters() if p.requires_grad]):
        return math.nan
    feed = probe.predictor.feed(examples)
    batch = next(feed.whole_domains()) if probe.predictor.domain_sites else probe.batch(examples)
    total, squares = torch.zeros((), dtype=torch.float64), 0.0
    with probe.running(seed), torch.enable_grad():
        for _ in range(DRAWS):
            parts = torch.autograd.grad(probe.bound(batch).mean(), weights, materialize_grads=True)
            gradient = parameters_to_vector(part.contiguous() for part in parts).double()
            total, squares = total + gradient, squares + float(gradient.square().sum())
    mean_square = float((total / DRAWS).square().sum())
    noise = (squares - DRAWS * mean_square) / (DRAWS - 1)
    # The mean of a few draws still holds some of their noise.
    return math.sqrt(max(mean_square / noise - 1 / DRAWS, 0)) if noise > 0 else math.nan
