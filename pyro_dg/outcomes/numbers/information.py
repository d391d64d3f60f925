"""How much a number would tell of which of several predictions is true."""

import math

import torch
from torch import Tensor
from torch.special import entr

from pyro_dg.nets.regression import StudentT

NODES = 128


def mutual_information(draws: StudentT) -> Tensor:
    """Over the first dimension: log(draws), less the entropy of the draw given the number.

    Its mean over the mixture has no closed form. The nodes of the quadrature are a Cauchy's
    quantiles, which reach any tail, around each of the draws in turn.
    """
    count = len(draws.loc)
    entropy, mass = torch.zeros_like(draws.loc[0]), torch.zeros_like(draws.loc[0])
    for node in range(NODES):
        own, quantile = node % count, math.tan(math.pi * ((node + 0.5) / NODES - 0.5))
        log_p = draws.log_prob(draws.loc[own] + draws.scale[own] * quantile)
        weight = log_p[own].exp() * draws.scale[own] * (1 + quantile**2)
        entropy += weight * entr(log_p.softmax(0)).sum(0)
        mass += weight
    return (math.log(count) - entropy / mass).clamp(min=0)
