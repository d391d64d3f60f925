"""Other ways to adapt. Those on embeddings get ours, and feed a logistic regression."""

import copy
import warnings

import numpy as np
import skada
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale
from sklearn.semi_supervised import SelfTrainingClassifier
from torch.nn.modules.batchnorm import _BatchNorm

from benchmarks.adaptation.tables import PEERS
from pyro_dg.datasets.examples import UNKNOWN, indices_by
from pyro_dg.datasets.feeding.batches import Feed
from pyro_dg.newdomain.adaptation.files import embed

SOURCE_SAMPLE = 2000
TRANSPORT_SAMPLE = 500


def classifier():
    return LogisticRegression(max_iter=100, tol=1e-3)


class Peers:
    def __init__(self, run, source_model, splits):
        train = splits.train.take(splits.train.y != UNKNOWN)
        sample = train.take(np.random.default_rng(0).permutation(len(train))[:SOURCE_SAMPLE])
        self.predictor, sources = run.predictor, embed(run.predictor, source_model, sample)
        self.first_view = slice(source_model.embedder.view_sizes[0])
        self.unit = sources.e[:, self.first_view].std()
        self.e, self.y = sources.e[:, self.first_view].astype(float) / self.unit, sources.y
        standardized = self.e.copy()
        for rows in indices_by(sources.domains):
            standardized[rows] = scale(self.e[rows])
        with warnings.catch_warnings(action="ignore"):
            self.on_standardized = classifier().fit(standardized, self.y)

    def accuracies(self, domain, examples):
        e = domain.e[:, self.first_view].astype(float) / self.unit
        with warnings.catch_warnings(action="ignore"):
            unlabelled = np.r_[self.y, np.full(len(e), UNKNOWN)]
            taught = SelfTrainingClassifier(classifier(), threshold=0.9, max_iter=3)
            answers = (
                self.on_standardized.predict(scale(e)),
                self.with_own_batch_norm(examples),
                taught.fit(np.r_[self.e, e], unlabelled).predict(e),
                self.by_skada(skada.CORAL, e, SOURCE_SAMPLE),
                self.by_skada(skada.OTMapping, e, TRANSPORT_SAMPLE),
                self.by_skada(skada.SubspaceAlignment, e, SOURCE_SAMPLE, n_components=32),
            )
        pairs = zip(PEERS, answers, strict=True)
        return {name: np.mean(y == domain.y) for name, y in pairs if y is not None}

    def by_skada(self, adapter, e, most, **options):
        source, y = self.e[:most], self.y[:most]
        target = e[np.random.default_rng(0).permutation(len(e))[:most]]
        sides = np.r_[np.ones(len(source), int), np.full(len(target), -1)]
        options = {name: min(value, e.shape[1]) for name, value in options.items()}
        pipeline = adapter(classifier(), **options)
        pipeline.fit(np.r_[source, target], np.r_[y, np.full(len(target), -1)], sample_domain=sides)
        return pipeline.predict(e, sample_domain=np.full(len(e), -1))

    def with_own_batch_norm(self, examples):
        """The run's own network, with the statistics of 512 of the domain's inputs."""
        trained = [*self.predictor.model.modules(), *self.predictor.guide.modules()]
        if not any(isinstance(layer, _BatchNorm) for layer in trained):
            return None
        predictor = copy.deepcopy(self.predictor)
        for layer in predictor.modules():
            if isinstance(layer, _BatchNorm):
                layer.train().momentum = 1.0
        sample = np.random.default_rng(0).permutation(len(examples))[None, :512]
        with torch.no_grad():
            batch = Feed(examples, predictor.preprocessor).batch(sample)
            predictor.batch_outputs(batch, labels_only=True)
        return predictor.outputs(examples, labels_only=True).logits.argmax(1)
