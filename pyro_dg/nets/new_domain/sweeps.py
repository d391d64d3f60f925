"""Inferring each input's class in sweeps, which alternate with the exact update of the centres."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pyro_dg.nets.new_domain import statistics
from pyro_dg.nets.new_domain.centres import Centres, lengths_of
from pyro_dg.nets.new_domain.classifier import (
    FIXED,
    SCORES,
    VIEWS,
    WIDTH,
    Comparison,
    Context,
    InputClassifier,
)
from pyro_dg.nets.new_domain.samples import Samples, log_ratios, log_shares
from pyro_dg.nets.new_domain.statistics import mean, shares_of

SWEEPS = 4
DOMAIN_WIDTH = 48
_RUN_JITTER, _SWEEP_JITTER = 0.1, 0.15
_BALANCED_ITERATIONS, _SCALINGS = 4, 3
_FIXED, _REFITTED = slice(None, FIXED * VIEWS), slice(FIXED * VIEWS, None)


class Fit(NamedTuple):
    """A domain as a sweep leaves it. It classifies any further input by itself."""

    means: Tensor
    variances: Tensor
    views: Tensor
    """These three are `Centres`, for all hypotheses."""
    spreads: Tensor
    gaps: Tensor
    trained_shares: Tensor
    states: Tensor
    gates: Tensor
    biases: Tensor
    """These three are the `Context`."""

    def classify(self, classifier: InputClassifier, e: Tensor, log_p: Tensor) -> Tensor:
        """The two logits [d, 2, k, n] of inputs that are not in the sample."""
        distances = Centres(self.means, self.variances, self.views).distances(
            e, lengths_of(e, self.views)
        )
        fixed, refitted = (
            classifier.compare(distances[:, own], self.spreads[:, own], self.gaps, part)
            for own, part in ((slice(None, FIXED), _FIXED), (slice(FIXED, None), _REFITTED))
        )
        ratios = log_ratios(log_p, self.trained_shares)
        scores = torch.cat([fixed.log_p, refitted.log_p, ratios[:, None]], 1)
        first = classifier.first_layer(fixed, ratios, log_p.exp())
        return classifier(first, refitted, scores, Context(self.states, self.gates, self.biases))[0]


class Sweep(NamedTuple):
    logits: Tensor
    """[d, k, n], of the sample's own inputs. An input's own label has no say in its logits."""
    fit: Fit
    statistics: Tensor
    """Those of the run, and then those of the fit."""


class SweepNetwork(nn.Module):
    """Weighs six hypotheses of where the classes lie against each other and the classifier.

    Four are fixed: nothing has moved; all classes have moved alike, and have the expected shares;
    each has moved by itself, and they have those shares; they lie where the labels say. Two follow
    the responsibilities: the classes have moved nearly alike, or each by itself. The widths of
    their priors are learnt.
    """

    def __init__(self) -> None:
        super().__init__()
        # For each hypothesis but the first, and B and C: a factor of the sources', and a floor.
        of_c = [(1e-3, 1e-4), (8, 0.1), (8, 0.3), (0.3, 3e-3), (8, 0.1)]
        widths = [[(2, 0.3), own] for own in of_c]
        self.log_widths = nn.Parameter(torch.tensor(widths).log())
        self.log_label_weight = nn.Parameter(torch.tensor(0.5))
        self.classifier = InputClassifier()
        of_a_domain = statistics.OF_A_RUN + statistics.OF_A_FIT + 2 * WIDTH
        self.domain_layers = _two_layers(of_a_domain, DOMAIN_WIDTH)
        self.class_layers = _two_layers(statistics.OF_A_CLASS + 2 * WIDTH + DOMAIN_WIDTH, WIDTH)
        self.gates = nn.Linear(DOMAIN_WIDTH, 2 * (SCORES + 1) + 3)
        nn.init.zeros_(self.gates.weight)
        nn.init.zeros_(self.gates.bias)

    def forward(self, samples: Samples) -> Iterator[Sweep]:
        classifier, gaps = self.classifier, samples.nearest_gaps.mean(-1)
        weights = (samples.unlabelled + self.log_label_weight.exp() * samples.labelled)[:, None]
        B, C = self._priors(samples)

        def fitted(responsibilities: Tensor, own: slice, part: slice) -> _Hypotheses:
            counts = responsibilities * weights[:, None]
            centres = Centres.fitted(
                samples.e, counts, samples.mu, samples.views, B[:, own], C[:, own]
            )
            distances = centres.distances(samples.e, samples.lengths, counts)
            spreads = _spreads(distances, samples)
            comparison = classifier.compare(distances, spreads, gaps, part)
            summary = statistics.of_hypotheses(comparison.p, samples)
            return _Hypotheses(centres, distances, spreads, comparison, summary)

        expected = samples.clamped(samples.expected_shares[..., None])
        balanced = _balanced(samples, expected, weights, B[:, 1:FIXED], C[:, 1:FIXED])
        fixed = fitted(
            torch.stack([expected, expected, balanced, samples.labels], 1),
            slice(None, FIXED),
            _FIXED,
        )
        first = classifier.first_layer(fixed.comparison, samples.log_ratios, samples.plain)
        of_the_run, responsibilities = statistics.of_a_run(samples), samples.clamped(samples.plain)
        of_the_run = self._jittered(of_the_run, _RUN_JITTER)
        states = pooled = samples.e.new_zeros(*samples.trained_shares.shape, WIDTH)

        for _ in range(SWEEPS):
            refitted = fitted(responsibilities[:, None], slice(FIXED, None), _REFITTED)
            spreads = torch.cat([fixed.spreads, refitted.spreads], 1)
            shares = shares_of(responsibilities, samples)

            of_the_fit = statistics.of_a_fit(
                torch.cat([fixed.summary, refitted.summary], 2), spreads, samples
            )
            overall = [states.mean(1), (shares[..., None] * states).sum(1)]
            state = self.domain_layers(
                self._jittered(torch.cat([of_the_run, of_the_fit, *overall], 1))
            )
            usual = (spreads[:, -1] * samples.views.sum(-1))[..., None, None]
            of_classes = statistics.of_classes(
                responsibilities,
                refitted.centres.means[:, -1],
                refitted.distances[:, -1] / usual,
                samples,
            )
            of_all = state[:, None].expand(-1, states.shape[1], -1)
            states = self.class_layers(
                self._jittered(torch.cat([of_classes, states, pooled, of_all], 2))
            )

            context = self._context(state, states, shares, samples)
            scores = [
                fixed.comparison.log_p,
                refitted.comparison.log_p,
                samples.log_ratios[:, None],
            ]
            logits, hidden = classifier(first, refitted.comparison, torch.cat(scores, 1), context)
            members = responsibilities * samples.weights[:, None]
            pooled = (hidden.transpose(1, 2) @ members[..., None])[..., 0] / (
                members.sum(-1, keepdim=True) + 1
            )
            responsibilities = samples.clamped(logits[:, 0].softmax(1))

            means = torch.cat([fixed.centres.means, refitted.centres.means], 1)
            variances = torch.cat([fixed.centres.variances, refitted.centres.variances], 1)
            fit = Fit(
                means, variances, samples.views, spreads, gaps, samples.trained_shares, *context
            )
            yield Sweep(logits[:, 0], fit, torch.cat([of_the_run, of_the_fit], 1))

    def _jittered(self, figures: Tensor, scale: float = _SWEEP_JITTER) -> Tensor:
        """In training, so that the networks cannot know a data set by its exact figures."""
        return figures + scale * torch.randn_like(figures) if self.training else figures

    def _priors(self, samples: Samples) -> tuple[Tensor, Tensor]:
        """B and C of each hypothesis, [d, h, 1, e]."""
        factors, floors = self.log_widths.exp()[..., None].unbind(2)
        sources = torch.stack([samples.B, samples.C], 1)[:, None]
        moved = (factors * sources + floors) * samples.views.amax(1)[:, None, None]
        B, C = torch.cat([0 * moved[:, :1], moved], 1)[:, :, :, None].unbind(2)
        return B, C

    def _context(self, state: Tensor, states: Tensor, shares: Tensor, samples: Samples) -> Context:
        """With gates of 0, the logits are the trained classifier's."""
        gates, of_shares = (self.gates(state) / 4).split([2 * (SCORES + 1), 3], 1)
        gates = gates.unflatten(1, (2, -1)) + torch.eye(SCORES + 1)[-1]
        trained, expected = log_shares(samples.trained_shares), log_shares(samples.expected_shares)
        estimates = [log_shares(each) - expected for each in (shares, samples.likeliest_shares)]
        ratios = torch.stack([expected - trained, *estimates], 1)
        own = expected - trained + (2 * of_shares[..., None] * ratios).sum(1)
        return Context(states.mT, gates, torch.stack([trained + own, trained], 1))


class _Hypotheses(NamedTuple):
    centres: Centres
    distances: Tensor
    spreads: Tensor
    comparison: Comparison
    summary: Tensor


def _two_layers(inputs: int, width: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width), nn.LayerNorm(width)
    )


def _spreads(distances: Tensor, samples: Samples) -> Tensor:
    """[d, h, v]: the variance of a dimension around the nearest centre, with one imagined input."""
    per_dimension = distances.amin(-2) / samples.views.sum(-1)[:, None, :, None]
    return 1 + mean(per_dimension - 1, samples.weights[:, None, None], prior=1).clamp(min=-0.98)


@torch.no_grad()
def _balanced(samples: Samples, start: Tensor, weights: Tensor, B: Tensor, C: Tensor) -> Tensor:
    """Responsibilities by coordinate ascent, held to the expected shares by Sinkhorn's scaling."""
    responsibilities = start
    for iteration in range(_BALANCED_ITERATIONS):
        own, counts = (
            slice(min(iteration, 1), min(iteration, 1) + 1),
            (responsibilities * weights)[:, None],
        )
        centres = Centres.fitted(samples.e, counts, samples.mu, samples.views, B[:, own], C[:, own])
        distances = centres.distances(samples.e, samples.lengths, counts)
        nats = (distances / _spreads(distances, samples)[..., None, None]).mean((1, 2)) / 2
        responsibilities = (samples.log_ratios / 4 - nats / 2).softmax(1) + 1e-6
        for _ in range(_SCALINGS):
            scales = samples.expected_shares / (shares_of(responsibilities, samples) + 1e-9)
            responsibilities = responsibilities * scales[..., None] + 1e-12
            responsibilities = responsibilities / responsibilities.sum(1, keepdim=True)
        responsibilities = samples.clamped(responsibilities)
    return responsibilities
