"""Steps that several of these models take."""

from collections.abc import Mapping

import pyro.distributions as dist
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call

from pyro_dg.datasets.examples import UNKNOWN
from pyro_dg.datasets.feeding.batches import is_known


def one_hot(y: Tensor, classes: int) -> Tensor:
    """All zeros where the label is unknown."""
    return F.one_hot(y - UNKNOWN, classes + 1)[..., 1:].float()


def cross_entropy(prediction: dist.TorchDistribution, y: Tensor) -> Tensor:
    """What `observe_known` charges each example."""
    return -prediction.log_prob(y.where(known := is_known(y), 0)) * known


def side_pass(
    network: nn.Module, inputs: Tensor, weights: Mapping[str, Tensor] | None = None
) -> Tensor:
    """Run a network, with other `weights` if given, and leave its BatchNorm statistics alone."""
    spare = {name: buffer.clone() for name, buffer in network.named_buffers()}
    return functional_call(network, {**spare, **(weights or {})}, inputs)
