"""Scoring an epoch, to choose which one to keep. The test domains play no part."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from pyro_dg.datasets.examples import UNKNOWN, Examples
from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.datasets.feeding.sampling import Sampler
from pyro_dg.devices import seeded
from pyro_dg.inference.domain_latents import over_whole_domains
from pyro_dg.inference.elbo import SiteELBO
from pyro_dg.prediction.batching import BATCH_SIZE
from pyro_dg.training.setup.experiment import Experiment

EXAMPLES_TO_SELECT_BY = 1024
EXAMPLES_TO_WATCH = 256
SHARE_TO_WATCH = 0.1
_LEAST_TO_WATCH = 64
_MOST_DOMAINS_TO_WATCH = 4


def training_sample(experiment: Experiment, count: int) -> Examples:
    """About `count` training examples, drawn as training draws them, and always the same."""
    train, settings = experiment.splits.train, experiment.settings.training
    steps = Sampler(train, settings).epoch(np.random.default_rng(settings.seed))
    index = np.concatenate(list(islice(steps, max(1, count // settings.batch_size))), axis=1)
    return train.take(index[0])


class EpochScorer:
    """Scores the networks as they stand, on clean inputs. Higher is better."""

    def __init__(self, experiment: Experiment):
        self.experiment = experiment
        self.selection = "last" if experiment.last_epoch else experiment.settings.training.selection
        watched = min(EXAMPLES_TO_WATCH, int(SHARE_TO_WATCH * len(experiment.splits.train)))
        count = EXAMPLES_TO_SELECT_BY if self.selection == "elbo" else watched
        sample = training_sample(experiment, count)  # at least a step's, however large that is
        self.sample = sample.take(np.arange(min(len(sample), max(count, _LEAST_TO_WATCH))))
        if self.selection != "elbo" and experiment.predictor.domain_sites:
            # Each domain takes a pass of its own.
            watched_domains = np.unique(self.sample.d)[:_MOST_DOMAINS_TO_WATCH]
            self.sample = self.sample.take(np.isin(self.sample.d, watched_domains))
        # A score's noise depends on the batches, and a resumed run compares it with saved ones.
        own_size = 0 if self.selection == "elbo" else experiment.settings.training.batch_size
        self.batch_size = max(BATCH_SIZE, own_size)
        # Or a tiny training set would spend nearly all of its time on validation.
        most = max(EXAMPLES_TO_SELECT_BY, 2 * len(experiment.splits.train))
        val = experiment.splits.val
        self.val = val.take(np.sort(np.random.default_rng(0).permutation(len(val))[:most]))

    def terms(self) -> dict[str, np.ndarray]:
        """Each site's term for each example of the sample, with the same noise every time."""
        if self.experiment.is_fold and self.selection != "elbo":
            return {}
        experiment, elbo = self.experiment, SiteELBO(self.experiment.sampled_sites)
        if self.selection == "elbo" and experiment.settings.training.objective == "iwae":
            elbo = experiment.objective()  # a guide that it trains may lose ELBO as it gains

        def of(batch: Batch) -> dict[str, Tensor]:
            terms = elbo.evaluate(*over_whole_domains(experiment.model, experiment.guide), batch)
            return {site: term.per_example(batch) for site, term in terms.items()}

        with seeded(experiment.predictor.device, 0):
            terms = experiment.predictor.gather(of, self.sample, self.batch_size)
        return {site: nats.astype(float) for site, nats in terms.items()}

    def score(self, epoch: int, terms: dict[str, np.ndarray]) -> float:
        if self.selection == "last":
            return epoch
        if self.selection == "elbo":
            # At the final weights: the warm-up's would favour the first epochs.
            weights = self.experiment.phases[-1].weights
            return -float(sum(weights.get(site, 1) * nats.mean() for site, nats in terms.items()))
        predictor, known = self.experiment.predictor, self.val.is_labelled
        logits = predictor.outputs(self.val, labels_only=True).logits
        if not np.isfinite(logits).all():
            return np.nan
        p = predictor.outcome.predictive(torch.from_numpy(logits[known]).double()).numpy()
        return predictor.outcome.score(self.selection, self.val.labelled(), p)

    def by_domain(self, terms: dict[str, np.ndarray]) -> Iterator[tuple[str, int, str, float]]:
        """Rows of domain, number of examples, site and mean term."""
        for d in np.unique(self.sample.d):
            members = self.sample.d == d
            name = "" if d == UNKNOWN else self.sample.domains[d]
            for site, nats in terms.items():
                yield name, int(members.sum()), site, float(nats[members].mean())
