"""What the guide's networks are trained to do, on episodes whose answers are known."""

from collections.abc import Iterator, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from pyro_dg.amortizing.episodes import Episodes
from pyro_dg.nets.new_domain.accuracy import QUANTILES, AccuracyNetwork, of_answers
from pyro_dg.nets.new_domain.statistics import mean
from pyro_dg.nets.new_domain.sweeps import Sweep, SweepNetwork

WEIGHTS = {
    "earlier sweeps": 0.3,
    "sample": 1.0,
    "errors": 1.5,
    "lost accuracy": 2.5,
    "lost balanced accuracy": 5.0,
    "later inputs": 0.5,
    "lost recall of later inputs": 0.7,
    "change at home": 3.0,
}
CAUTIOUS_WEIGHTS = WEIGHTS | {"clearly lost accuracy": 4.0, "clearly lost balanced accuracy": 14.0}
"""For the end of training, once the networks have learnt what there is to gain."""
_CLEARLY = 0.02
_THINNED = 0.4
"""How much balanced accuracy counts in a thinned sample, which may look just like a whole one."""
_SHARPNESS = 6.0
"""Of the softmax that stands in for the most probable class."""
_LEAST_PROBABILITY = 0.002


def terms(network: SweepNetwork, sweeps: Sequence[Sweep], episodes: Episodes) -> dict[str, Tensor]:
    """Each as the mean over the episodes."""
    samples, answers = episodes.samples, episodes.answers
    *earlier, last = sweeps
    weights = samples.weights - samples.labelled
    own, plain = (_hits(logits, answers) for logits in (last.logits, samples.log_p))
    balancing = (answers / ((answers * weights[:, None]).sum(2, keepdim=True) + 2)).sum(1) * weights

    later = last.fit.classify(network.classifier, episodes.later_e, episodes.later_log_p)[:, 1]
    lost = _hits(episodes.later_log_p, episodes.later_answers) - _hits(
        later, episodes.later_answers
    )
    # Where only the class shares have changed, a later input keeps its probabilities.
    change = F.kl_div(later.log_softmax(1), episodes.later_log_p, reduction="none", log_target=True)
    lost_accuracy, lost_balanced = (mean(plain - own, each) for each in (weights, balancing))
    wholeness = torch.where(episodes.is_whole, 1, _THINNED)
    of_each = {
        "earlier sweeps": torch.stack(
            [mean(_surprise(s.logits, answers), weights) for s in earlier]
        ),
        "sample": mean(_surprise(last.logits, answers), weights),
        "errors": mean(1 - own, weights),
        "lost accuracy": lost_accuracy.relu(),
        "lost balanced accuracy": lost_balanced.relu() * wholeness,
        "clearly lost accuracy": (lost_accuracy - _CLEARLY).relu(),
        "clearly lost balanced accuracy": (lost_balanced - _CLEARLY).relu() * wholeness,
        "later inputs": _surprise(later, episodes.later_answers).mean(1),
        "lost recall of later inputs": mean(lost[:, None], episodes.later_answers, 1)
        .relu()
        .mean(1),
        "change at home": change.sum(1).mean(1) * episodes.is_familiar,
    }
    return {name: values.mean() for name, values in of_each.items()}


def _surprise(logits: Tensor, answers: Tensor) -> Tensor:
    """The cross-entropy, bounded so that no hopeless episode decides a step."""
    return -((logits.softmax(1) * answers).sum(1) + _LEAST_PROBABILITY).log()


def _hits(logits: Tensor, answers: Tensor) -> Tensor:
    return ((_SHARPNESS * logits).softmax(1) * answers).sum(1)


def accuracies(episodes: Episodes, last: Sweep) -> Iterator[Tensor]:
    """For the plain answers and the adapted ones: [episodes, weight + accuracy + statistics]."""
    samples = episodes.samples
    weights = samples.weights - samples.labelled
    # Only episodes with labels are swapped, so counting those would make labels a bad omen.
    importance = ((weights.sum(1) >= 15) & ~episodes.is_swapped) * (0.25 + episodes.is_whole)
    for logits in (samples.log_p, last.logits):
        given = (logits == logits.amax(1, keepdim=True)).float()
        accuracy = mean((given * episodes.answers).sum(1), weights)
        yield torch.cat(
            [importance[:, None], accuracy[:, None], of_answers(samples, last, given)], 1
        )


def pinball_loss(network: AccuracyNetwork, rows: Tensor) -> Tensor:
    levels, errors = torch.tensor(QUANTILES), rows[:, 1:2] - network(rows[:, 2:])
    losses = torch.maximum(levels * errors, (levels - 1) * errors) @ torch.tensor([2.0, 1, 2])
    return (rows[:, 0] * losses).mean()
