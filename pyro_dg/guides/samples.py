"""A new domain's prior and inputs, as the networks of its amortized guide take them."""

import numpy as np
import torch
from torch import Tensor

from pyro_dg.models.new_domain import DomainPrior
from pyro_dg.nets.new_domain.samples import Samples


def as_samples(prior: DomainPrior, e: Tensor, log_p: Tensor, y: Tensor, weights: Tensor) -> Samples:
    """The tensors are [domains, inputs, ...], and `e` is in the prior's coordinates."""
    classes, width = prior.mu.shape
    is_second = np.arange(width) >= width - prior.second_view
    accuracy, known = prior.validation_accuracy, prior.known_shares
    arrays = {
        "mu": prior.mu,
        "B": prior.B,
        "C": prior.C,
        "views": np.stack([~is_second, is_second if prior.second_view else ~is_second]),
        "trained_shares": prior.shares,
        "expected_shares": prior.shares if known is None else known,
        "facts": np.array(
            [accuracy or 0, accuracy is not None, prior.have_alike_shares, known is not None]
        ),
    }
    of_each = {
        name: torch.tensor(values, dtype=torch.float32).expand(len(e), *values.shape)
        for name, values in arrays.items()
    }
    labels = (y[:, None] == torch.arange(classes)[:, None]).float()
    return Samples(e.float(), log_p.float().mT, labels, weights.float(), **of_each)
