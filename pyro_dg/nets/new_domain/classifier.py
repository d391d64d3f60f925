"""An input's class, from its distances to the centres and a context that its domain gives."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

VIEWS = 2
FIXED, REFITTED = 4, 2
"""The hypotheses that are fitted once, and those that are fitted again in each sweep."""
SCORES = (FIXED + REFITTED) * VIEWS
WIDTH = 32
_LEAST_LOG = -12.0


class Comparison(NamedTuple):
    """Of inputs with the centres of some hypotheses. Each is [d, hypotheses * views, k, n]."""

    log_p: Tensor
    """Each class's log-probability by these distances alone."""
    p: Tensor
    features: Tensor
    """Three for each hypothesis and view."""


class Context(NamedTuple):
    """What a sweep has learnt of a domain. With the centres, it is all that an input needs."""

    states: Tensor
    """[d, WIDTH, k]."""
    gates: Tensor
    """[d, 2, SCORES + 1]: the weights of each score and of the trained classifier."""
    biases: Tensor
    """[d, 2, k]."""


class InputClassifier(nn.Module):
    """Gives two logits for each input and class, from that input alone.

    The first is for an input of the sample, whose class shares count. The second is for a later
    input, at the class shares of training.
    """

    def __init__(self) -> None:
        super().__init__()
        self.log_temperatures = nn.Parameter(torch.full((SCORES, 1, 1), 0.7))
        self.fixed = nn.Linear(3 * FIXED * VIEWS + 2, WIDTH, bias=False)
        self.refitted = nn.Linear(3 * REFITTED * VIEWS, WIDTH, bias=False)
        self.hidden = nn.Linear(WIDTH, WIDTH)
        self.read_out = nn.Linear(WIDTH, 2, bias=False)
        nn.init.zeros_(self.read_out.weight)

    def compare(self, distances: Tensor, spreads: Tensor, gaps: Tensor, part: slice) -> Comparison:
        """`spreads` [d, h, v] are variances within a class, and `gaps` [d, v] those between two."""
        excess = distances - distances.amin(-2, keepdim=True)
        margins = (excess / (2 * spreads[..., None, None])).flatten(1, 2)
        relative = (excess / gaps[:, None, :, None, None]).flatten(1, 2).clamp(max=3)
        log_p = (-margins / self.log_temperatures[part].exp()).clamp(min=_LEAST_LOG).log_softmax(-2)
        p = log_p.exp()
        return Comparison(log_p, p, torch.cat([p, (1 + margins).log() / 3, relative / 2], 1))

    def first_layer(self, fixed: Comparison, log_ratios: Tensor, plain: Tensor) -> Tensor:
        """[d, WIDTH, k, n]: the part that no sweep changes."""
        own = torch.stack([log_ratios / 5, plain], 1)
        return _along_channels(self.fixed, torch.cat([fixed.features, own], 1))

    def forward(
        self, first: Tensor, refitted: Comparison, scores: Tensor, context: Context
    ) -> tuple[Tensor, Tensor]:
        """The logits [d, 2, k, n], and the hidden layer. `scores` are [d, SCORES + 1, k, n]."""
        hidden = first + _along_channels(self.refitted, refitted.features)
        hidden = (hidden + context.states[..., None]).relu()
        hidden = _along_channels(self.hidden, hidden).relu()
        gated = (context.gates @ scores.flatten(2)).unflatten(2, scores.shape[2:])
        return gated + context.biases[..., None] + _along_channels(self.read_out, hidden), hidden


def _along_channels(layer: nn.Linear, x: Tensor) -> Tensor:
    """Inputs come last, since sums over a few classes are slow along the last dimension."""
    weight = layer.weight.expand(x.shape[0], -1, -1)
    y = weight @ x.flatten(2)
    return (y if layer.bias is None else y + layer.bias[:, None]).unflatten(2, x.shape[2:])
