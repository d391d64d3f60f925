"""How often some answers are right: what the responsibilities say, calibrated on episodes."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pyro_dg.nets.new_domain.samples import Samples
from pyro_dg.nets.new_domain.statistics import OF_A_FIT, OF_A_RUN, mean
from pyro_dg.nets.new_domain.sweeps import Sweep

QUANTILES = (0.04, 0.5, 0.96)
_OF_ANSWERS, _WIDTH = 15, 48


class AccuracyNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.of_the_answers = nn.Linear(_OF_ANSWERS, _WIDTH)
        self.of_the_domain = nn.Sequential(nn.Dropout(0.1), nn.Linear(OF_A_RUN + OF_A_FIT, _WIDTH))
        self.layers = nn.Sequential(
            nn.SiLU(), nn.Linear(_WIDTH, _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, 4)
        )

    def forward(self, statistics: Tensor) -> Tensor:
        """[d, 3]: the `QUANTILES` of the accuracy, from `of_answers`."""
        own, of_the_domain = statistics[:, :_OF_ANSWERS], statistics[:, _OF_ANSWERS:]
        hidden = self.of_the_answers(own) + self.of_the_domain(of_the_domain)
        below, offset, above, doubt = self.layers(hidden).unbind(1)
        # Between what the responsibilities expect of the answers, and what the classifier does.
        median = 2 * torch.lerp(own[:, 0], own[:, 1], doubt.sigmoid()) + offset
        return torch.stack(
            [median - F.softplus(below), median, median + F.softplus(above)], 1
        ).sigmoid()


def of_answers(samples: Samples, sweep: Sweep, answers: Tensor) -> Tensor:
    """The statistics by which one-hot `answers` [d, k, n] to the unlabelled inputs are judged."""
    p, weights = sweep.logits.softmax(1), samples.unlabelled
    expected, of_plain = ((q * answers).sum(1) for q in (p, samples.plain))
    count, surplus = (
        (samples.weights - samples.labelled).sum(1),
        (answers * samples.labels).sum(1) - expected,
    )
    shares = (mean(q, weights[:, None]) for q in (answers, p))
    columns = [
        _log_odds(mean(expected, weights)) / 2,
        _log_odds(mean(of_plain, weights)) / 2,
        _log_odds(mean(p.amax(1), weights)) / 2,
        _log_odds(samples.facts[:, 0]) * samples.facts[:, 1] / 2,
        _log_odds(mean((expected >= p.amax(1)).float(), weights)) / 2,
        mean((of_plain >= samples.plain.amax(1)).float(), weights),
        5 / (count.clamp(max=320) + 1).sqrt(),
        3 * mean(surplus, samples.labelled, prior=5),
        3 * mean(surplus, samples.labelled, prior=20),
        3 / (samples.labelled.sum(1) + 9).sqrt(),
        mean(answers, weights[:, None]).amax(1),
        mean(p, weights[:, None]).amax(1),
        2 * torch.sub(*shares).abs().sum(1),
        2 * mean((p - samples.plain).abs().sum(1), weights),
        samples.trained_shares.amax(1),
    ]
    return torch.cat([torch.stack(columns, 1), sweep.statistics], 1)


def _log_odds(share: Tensor) -> Tensor:
    return share.logit(eps=0.004)
